#include "scale_model.hpp"

#include <algorithm>

#include "algos/schedule.hpp"
#include "layout.hpp"
#include "protocols/resources/memory_plan.hpp"

namespace tutti::test {
namespace {

constexpr std::int64_t kMessageBytes = std::int64_t{1} << 30;

struct Walk {
  int connections = 0;
  int steps = 0;
  std::int64_t sent = 0;  // To other hosts.
};

/// The first chunk's way up and down.
Walk walk(const Topology& topology, const Hierarchy& hierarchy, const LevelsCall& levels_call, int rank) {
  const HierarchyView view = hierarchy.view_of(rank);
  const std::vector<Hierarchy::Members> groups = hierarchy.cliques_of(rank);
  const Schedule schedule(view, levels_call, hierarchy.ranks(), 0);
  Walk walk;
  for (int number = 0; number < Schedule::phases(view); ++number) {
    const Phase phase = Schedule::phase(view, number);
    if (!schedule.takes(phase)) continue;
    ++walk.steps;
    const auto& [index, members] = groups[phase.height];
    for (int member = 0; member < std::ssize(members); ++member) {
      if (topology.host_of[members[member].rank] == topology.host_of[rank]) continue;
      walk.connections += phase.up ? 1 : 0;
      walk.sent += schedule.message(phase, index, member).size();
    }
  }
  return walk;
}

}  // namespace

Scale model_all_reduce(int hosts) {
  const Topology topology = equal_hosts(hosts, kRanksAHost);
  const Hierarchy hierarchy(topology.host_of);
  const MemoryPlan plan(topology, hierarchy);
  const Chunking chunking = plan.levels->chunking(Kind::AllReduce, kMessageBytes);
  const LevelsCall levels_call{{.signature = {.bytes = kMessageBytes}}, chunking};
  const double least_for_all = 2.0 * (hosts - 1) * chunking.piece_bytes;

  Scale scale{.gpu_bytes = plan.shared.bytes + plan.local.bytes, .network_bytes = plan.network_bytes()};
  for (int rank = 0; rank < hierarchy.ranks(); ++rank) {
    const Walk one = walk(topology, hierarchy, levels_call, rank);
    scale.connections = std::max(scale.connections, one.connections);
    scale.steps = std::max(scale.steps, one.steps);
    scale.adapter_load =
        std::max(scale.adapter_load, static_cast<double>(one.sent) * hierarchy.ranks() / least_for_all);
  }
  return scale;
}

}  // namespace tutti::test
