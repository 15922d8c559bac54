#include "scale_model.hpp"

#include <algorithm>

#include "algos/levels/plan.hpp"
#include "algos/levels/schedule.hpp"
#include "layout.hpp"

namespace tutti::test {
namespace {

constexpr std::int64_t kMessageBytes = std::int64_t{1} << 30;

struct Walk {
  int connections = 0;
  int steps = 0;
  int messages = 0;
  std::int64_t sent = 0;  // To other hosts.
};

/// The first tile's way up and down.
Walk walk(const Topology& topology, const Cliques& job, const LevelsCall& call, int rank) {
  HierarchyView view = job.hierarchy.view_of(rank);
  view.least_slice_bytes = job.memory.staged.least_slice_bytes();
  const std::vector<Hierarchy::Members> cliques = job.hierarchy.cliques_of(rank);
  const Schedule schedule(view, call, nullptr, 0, nullptr);
  Walk walk;
  for (int number = 0; number < Schedule::phases(view, call.call.shape); ++number) {
    Phase phase{};
    for (int index = 0; index < kMaxPeers; ++index) schedule.describe(number, index, phase);
    if (!phase.is_taken) continue;
    ++walk.steps;
    cliques[phase.level].each_other([&](int other, int peer, int /*place_there*/) {
      if (topology.host_of[peer] == topology.host_of[rank]) return;
      walk.connections += phase.is_upward ? 1 : 0;
      ++walk.messages;
      walk.sent += phase.source[other].bytes;
    });
  }
  return walk;
}

}  // namespace

Scale model_all_reduce(int hosts) {
  const Topology topology = equal_hosts(hosts, kRanksAHost);
  const Hierarchy hierarchy(topology.host_of);
  const MemoryPlan memory(topology, hierarchy);
  const Cliques job{hierarchy, memory, hosts, true};
  const PlannedCall planned{{{.signature = {.bytes = kMessageBytes}}},
                            plan_across_levels(ProtocolKind::Staged, {Kind::AllReduce, kMessageBytes}, job).value()};
  const Tiling& tiling = planned.plan.tiling;
  const LevelsCall call{planned.call(), tiling, 0, tiling.tiles(Kind::AllReduce, hierarchy.ranks(), kMessageBytes)};
  const double least_for_all = 2.0 * (hosts - 1) * tiling.stretch_bytes();

  Scale scale{.gpu_bytes = memory.shared.bytes + memory.local.bytes, .network_bytes = memory.network_bytes()};
  for (int rank = 0; rank < hierarchy.ranks(); ++rank) {
    const Walk one = walk(topology, job, call, rank);
    scale.connections = std::max(scale.connections, one.connections);
    scale.steps = std::max(scale.steps, one.steps);
    const double mean = static_cast<double>(one.sent) / std::max(one.messages, 1);
    scale.message_bytes = rank == 0 ? mean : std::min(scale.message_bytes, mean);
    scale.adapter_load =
        std::max(scale.adapter_load, static_cast<double>(one.sent) * hierarchy.ranks() / least_for_all);
  }
  return scale;
}

}  // namespace tutti::test
