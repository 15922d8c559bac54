#include "scale_model.hpp"

#include <algorithm>
#include <bit>

#include "algos/levels/hop.hpp"
#include "algos/plan.hpp"
#include "layout.hpp"

namespace tutti::test {
namespace {

constexpr std::int64_t kMessageBytes = std::int64_t{1} << 30;

struct Lap {
  std::uint64_t peers = 0;  // A bit for each member at each level.
  int messages = 0;
  std::int64_t sent = 0;
};

/// What a rank sends to other hosts for the first tile of every channel.
Lap first_lap(const Cliques& job, const LevelsCall& call, int rank) {
  HierarchyView view = job.hierarchy.view_of(rank);
  job.memory.trees.describe(view);
  Lap lap;
  for (int channel = 0; channel < call.call.channels; ++channel) {
    const Schedule schedule(view, call, nullptr, channel, nullptr);
    for (int number = 0; number < 2 * view.top; ++number) {
      const Hop hop(view, schedule, number, channel);
      const Clique clique = hop.branch.clique();
      for (int other = 0; hop.is_taken && other < clique.ranks - 1; ++other) {
        if (!hop.joins(clique.rank, clique.rank_of(other))) continue;
        lap.peers |= std::uint64_t{1} << (hop.level * kMaxPeers + other);
        ++lap.messages;
        lap.sent += hop.message(clique.rank, clique.rank_of(other)).size();
      }
    }
  }
  return lap;
}

}  // namespace

Scale model_all_reduce(int hosts) {
  const Topology topology = equal_hosts(hosts, kRanksAHost);
  const Hierarchy hierarchy(topology.host_of);
  const MemoryPlan memory(topology, hierarchy);
  const Cliques job{hierarchy, memory, hosts, true};
  const PlannedCall planned{{{.signature = {.bytes = kMessageBytes}}},
                            offer_plan(*algorithm_named("multitree"), {Kind::AllReduce, kMessageBytes}, job).value()};
  const Tiling& tiling = planned.plan.tiling;
  const LevelsCall call{planned.call(), tiling, 0, tiling.tiles(Kind::AllReduce, hierarchy.ranks(), kMessageBytes)};
  const double least_for_all = 2.0 * (hosts - 1) * tiling.stretch_bytes() * planned.plan.channels;

  Scale scale{.steps = 2 * hierarchy.levels(),
              .gpu_bytes = memory.shared.bytes + memory.local.bytes,
              .network_bytes = memory.network_bytes()};
  for (int rank = 0; rank < hierarchy.ranks(); ++rank) {
    const Lap lap = first_lap(job, call, rank);
    const double mean = static_cast<double>(lap.sent) / lap.messages;
    scale.connections = std::max(scale.connections, std::popcount(lap.peers));
    scale.message_bytes = rank == 0 ? mean : std::min(scale.message_bytes, mean);
    scale.adapter_load =
        std::max(scale.adapter_load, static_cast<double>(lap.sent) * hierarchy.ranks() / least_for_all);
  }
  return scale;
}

}  // namespace tutti::test
