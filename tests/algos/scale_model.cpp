#include "scale_model.hpp"

#include <algorithm>

#include "algos/itinerary.hpp"
#include "comm/memory_plan.hpp"
#include "layout.hpp"

namespace tutti::test {
namespace {

constexpr std::int64_t kMessageBytes = std::int64_t{1} << 30;

struct Walk {
  int connections = 0;
  int steps = 0;
  std::int64_t sent = 0;  // To other hosts.
};

/// The first chunk's way up and down.
Walk walk(const Topology& topology, const Hierarchy& hierarchy, const Climb& climb, int rank) {
  const Ladder ladder = hierarchy.ladder_of(rank);
  const std::vector<Hierarchy::Group> groups = hierarchy.groups_of(rank);
  const Itinerary itinerary(ladder, climb, hierarchy.ranks(), 0);
  Walk walk;
  for (int number = 0; number < Itinerary::legs(ladder); ++number) {
    const Leg leg = Itinerary::leg(ladder, number);
    if (!itinerary.takes(leg)) continue;
    ++walk.steps;
    const auto& [index, members] = groups[leg.height];
    for (int member = 0; member < std::ssize(members); ++member) {
      if (topology.host_of[members[member].rank] == topology.host_of[rank]) continue;
      walk.connections += leg.up ? 1 : 0;
      walk.sent += itinerary.message(leg, index, member).size();
    }
  }
  return walk;
}

}  // namespace

Scale model_all_reduce(int hosts) {
  const Topology topology = equal_hosts(hosts, kRanksAHost);
  const Hierarchy hierarchy(topology.host_of);
  const MemoryPlan plan(topology, hierarchy);
  const Chunking chunking = plan.ladder->chunking(Kind::AllReduce, kMessageBytes);
  const Climb climb{{.signature = {.bytes = kMessageBytes}}, chunking};
  const double least_for_all = 2.0 * (hosts - 1) * chunking.piece_bytes;

  Scale scale{.gpu_bytes = plan.shared.bytes + plan.local.bytes, .network_bytes = plan.network_bytes()};
  for (int rank = 0; rank < hierarchy.ranks(); ++rank) {
    const Walk one = walk(topology, hierarchy, climb, rank);
    scale.connections = std::max(scale.connections, one.connections);
    scale.steps = std::max(scale.steps, one.steps);
    scale.adapter_load =
        std::max(scale.adapter_load, static_cast<double>(one.sent) * hierarchy.ranks() / least_for_all);
  }
  return scale;
}

}  // namespace tutti::test
