#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>

#include "layout.hpp"
#include "protocols/resources/memory_plan.hpp"
#include "scale_model.hpp"

namespace tutti::test {
namespace {

/// The table's host counts, and every small one, where unequal cliques weigh most.
const std::map<int, Scale>& scales() {
  static const std::map<int, Scale> all = [] {
    std::map<int, Scale> by_hosts;
    for (int hosts = 2; hosts <= 512; ++hosts) by_hosts[hosts] = {};
    for (const int hosts : kHostCounts) by_hosts[hosts] = {};
    for (auto& [hosts, scale] : by_hosts) scale = model_all_reduce(hosts);
    return by_hosts;
  }();
  return all;
}

int log8_rounded_up(int count) { return count <= 1 ? 0 : 1 + log8_rounded_up(divide_up(count, 8)); }

bool is_same(const Hierarchy::Member& a, const Hierarchy::Member& b) {
  return a.rank == b.rank && a.below.begin == b.below.begin && a.below.end == b.below.end;
}

testing::AssertionResult cliques_are_symmetric(const std::vector<int>& host_of) {
  const Hierarchy hierarchy(host_of);
  std::vector<std::vector<Hierarchy::Members>> cliques(host_of.size());
  for (int rank = 0; rank < hierarchy.ranks(); ++rank) cliques[rank] = hierarchy.cliques_of(rank);
  for (int rank = 0; rank < hierarchy.ranks(); ++rank) {
    for (std::size_t level = 0; level < cliques[rank].size(); ++level) {
      // Agreeing with the next member round the clique makes all agree.
      const auto& [index, members] = cliques[rank][level];
      const int next = (index + 1) % static_cast<int>(members.size());
      const std::vector<Hierarchy::Members>& theirs = cliques[members[next].rank];
      if (members.size() > kMaxPeers || members[index].rank != rank || level >= theirs.size() ||
          theirs[level].index != next || !std::ranges::equal(members, theirs[level].members, is_same))
        return testing::AssertionFailure() << "rank " << rank << " of " << host_of.size() << " at level " << level;
    }
  }
  return testing::AssertionSuccess();
}

TEST(Scale, ConnectionsAndStepsGrowAsTheLogarithmOfTheRanks) {
  for (const auto& [hosts, scale] : scales()) {
    const int levels = log8_rounded_up(hosts);
    EXPECT_GE(scale.connections, levels) << hosts << " hosts";
    EXPECT_LE(scale.connections, 7 * levels) << hosts << " hosts";
    EXPECT_GE(scale.steps, 2 * levels + 1) << hosts << " hosts";
    EXPECT_LE(scale.steps, 2 * levels + 2) << hosts << " hosts";
  }
}

TEST(Scale, NoAdapterCarriesATenthMoreThanItMust) {
  for (const auto& [hosts, scale] : scales()) {
    EXPECT_GE(scale.adapter_load, 1 - 1e-9) << hosts << " hosts";
    EXPECT_LE(scale.adapter_load, 1.1 + 1e-4) << hosts << " hosts";  // Slices are rounded to 16 bytes.
  }
}

TEST(Scale, FewMessagesFill50GBASecond) {
  for (const auto& [hosts, scale] : scales()) {
    EXPECT_LE(50e9 / scale.message_bytes, hosts <= 512 ? 500'000 : 800'000) << hosts << " hosts";
  }
}

TEST(Scale, AllMembersOfACliqueNameTheSameClique) {
  for (const int hosts : kHostCounts) EXPECT_TRUE(cliques_are_symmetric(equal_hosts(hosts, kRanksAHost).host_of));
}

TEST(Scale, CliquesAreSymmetricOnUnequalInterleavedHosts) {
  std::mt19937 random(3);
  for (int hosts = 1; hosts <= 100; ++hosts) {
    std::vector<int> host_of = equal_hosts(hosts, 1).host_of;
    for (auto more = random() % (12U * hosts); more > 0; --more) host_of.push_back(static_cast<int>(random() % hosts));
    EXPECT_TRUE(cliques_are_symmetric(host_of));
  }
}

/// Work that was quadratic in the ranks, or in the hosts, would be 10^12 steps here, and the test would not end.
TEST(Scale, ARankPlansForAMillionHosts) {
  constexpr int kHosts = 1 << 20;
  const Topology topology = equal_hosts(kHosts, 1);
  const Hierarchy hierarchy(topology.host_of);
  const MemoryPlan plan(topology, hierarchy);
  EXPECT_EQ(std::ssize(hierarchy.cliques_of(0)), 1 + log8_rounded_up(kHosts));
  EXPECT_LE(hierarchy.levels(), HierarchyView::kMaxLevels);
  EXPECT_LE(plan.shared.bytes + plan.local.bytes, 64U << 20);
}

}  // namespace
}  // namespace tutti::test
