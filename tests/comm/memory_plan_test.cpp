#include "protocols/resources/memory_plan.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "../algos/layout.hpp"
#include "protocols/attendance.hpp"
#include "protocols/direct.hpp"
#include "protocols/eager.hpp"
#include "protocols/transfer_table.hpp"

namespace tutti::test {
namespace {

constexpr std::size_t kWord = sizeof(std::uint64_t);

/// Its size is as far as its users index.
struct Extent {
  const char* name;
  std::size_t offset;
  std::size_t bytes;
};

testing::AssertionResult lie_apart(std::vector<Extent> extents, std::size_t total) {
  std::erase_if(extents, [](const Extent& extent) { return extent.bytes == 0; });
  std::ranges::sort(extents, {}, &Extent::offset);
  extents.push_back({"the end", total, 0});
  for (std::size_t i = 0; i + 1 < extents.size(); ++i) {
    if (extents[i].offset % 128 != 0) return testing::AssertionFailure() << extents[i].name << " starts within a line";
    if (extents[i].offset + extents[i].bytes > extents[i + 1].offset)
      return testing::AssertionFailure() << extents[i].name << " runs into " << extents[i + 1].name;
  }
  return testing::AssertionSuccess();
}

std::size_t staged_bytes(const Topology& topology, const MemoryPlan& plan) {
  const std::size_t neighbours = topology.neighbours.size();
  if (neighbours > kMaxPeers) return plan.staged.inbox_bytes();
  const StagedMesh mesh{.slot_bytes = static_cast<std::uint32_t>(plan.staged.slot_bytes(0))};
  return (neighbours - 1) * mesh.slot(plan.staged.channels(), 0);
}

std::size_t eager_bytes(const Topology& topology, const MemoryPlan& plan, bool lines) {
  const int neighbours = static_cast<int>(topology.neighbours.size());
  if (neighbours > kMaxPeers) return plan.mailboxes.bytes();
  if (plan.has_levels || !lines) return plan.mailboxes.offset(0, neighbours - 1);
  return std::size_t{1} * (neighbours - 1) * EagerMesh::sender_bytes(batch_depth(ProtocolKind::Line, neighbours));
}

std::vector<Extent> shared_extents(const Topology& topology, const MemoryPlan& plan, bool lines) {
  const std::size_t neighbours = topology.neighbours.size(), blocks = plan.limit.count;
  const std::size_t wire_bytes = lines ? LinePackets::kWireBytes : NarrowPackets::kWireBytes;
  const auto& at = plan.shared;
  return {
      {"staged semaphores", at.staged_semaphores,
       kWord * plan.staged.channels() * plan.staged.levels() * kMaxPeers * StagedMesh::kSemaphoreSpacing},
      {"direct semaphores", at.direct_semaphores, blocks * kMaxPeers * DirectMesh::kWordsPerPair * kWord},
      {"ring semaphores", at.ring_semaphores,
       plan.ring_sets * neighbours * plan.ring_channels * RingShape::kSemaphoresPerChannel * kWord},
      {"mailbox semaphores", at.mailbox_semaphores, MailboxPlan::kSemaphores * kWord},
      {"eager credits", at.eager_credits, kWord * (kMaxPeers - 1) * EagerMesh::kCreditWords},
      {"eager calls", at.eager, eager_bytes(topology, plan, lines)},
      {"rings", at.rings, plan.ring_sets * (neighbours - 1) * plan.ring_bytes},
      {"packets", at.packets, wire_bytes * plan.packet_levels * plan.packet_limit(lines).all_warps() * 2 * kMaxPeers},
      {"staged slots", at.staged, staged_bytes(topology, plan)},
  };
}

std::vector<Extent> local_extents(const Topology& topology, const MemoryPlan& plan, bool lines) {
  const std::size_t ranks = topology.host_of.size(), neighbours = topology.neighbours.size();
  const std::size_t queues =
      std::min<std::size_t>(2 * (neighbours + plan.network_rings.count(RingSet::Sends)), kMaxTransfersPerGroup);
  const std::size_t bulk_rings = plan.network_rings.count(RingSet::Bulk);
  const auto& at = plan.local;
  return {
      {"broken", at.broken, kWord},
      {"failures", at.failures, kWord},
      {"pass flags", at.pass_flags, sizeof(PassFlags)},
      {"attendance", at.attendance, Attendance::kWords * kWord},
      {"eager rounds", at.eager_rounds, plan.eager_limit().all_warps() * kWord},
      {"known credits", at.known_credits, kWord * plan.eager_limit().all_warps() * kMaxPeers},
      {"mailbox cursors", at.mailbox_cursors,
       sizeof(Cursor) * 2 * MailboxPlan::kMostMailboxes * MailboxPlan::kMostChannels},
      {"collective table", at.collective_table,
       queues * sizeof(P2pQueue) + std::min<std::size_t>(2 * ranks, kMaxTransfersPerGroup) * sizeof(Transfer)},
      {"tree parts", at.tree_parts, plan.mailboxes.parts_bytes()},
      {"log counters", at.log_counters, CallLog::counter_count(static_cast<int>(ranks)) * kWord},
      {"packet rounds", at.packet_rounds, plan.packet_levels * plan.packet_limit(lines).all_warps() * kWord},
      {"staged rounds", at.staged_rounds, kWord * plan.staged.levels() * plan.limit.count},
      {"direct rounds", at.direct_rounds, kWord * plan.limit.count},
      {"neighbour cursors", at.neighbour_cursors,
       sizeof(Cursor) * 2 * plan.ring_sets * neighbours * plan.ring_channels},
      {"network cursors", at.network_cursors, sizeof(Cursor) * 2 * plan.network_rings.channels()},
      {"table", at.table,
       (queues + 4 * bulk_rings) * sizeof(P2pQueue) +
           (bulk_rings > 0 ? 2UL : 1UL) * kMaxTransfersPerGroup * sizeof(Transfer)},
      {"hierarchy view", at.hierarchy_view, plan.has_levels ? sizeof(HierarchyView) : 0},
      {"rank at", at.rank_at,
       plan.has_levels && !std::ranges::is_sorted(topology.host_of) ? ranks * sizeof(std::int32_t) : 0},
      {"tree tiles", at.multitree_tiles, plan.has_levels ? kWord * plan.staged.channels() : 0},
      {"carries", at.carries,
       plan.has_levels ? std::size_t{1} * plan.staged.upper_channels() *
                             HierarchyView::carry_buffers(plan.staged.levels() - 1) * plan.staged.slot_bytes(0)
                       : 0},
  };
}

void expect_no_overlap(const Topology& topology) {
  SCOPED_TRACE(describe(topology));
  const MemoryPlan plan(topology, Hierarchy(topology.host_of));
  for (const bool lines : {false, true}) {
    EXPECT_TRUE(lie_apart(shared_extents(topology, plan, lines), plan.shared.bytes));
    EXPECT_TRUE(lie_apart(local_extents(topology, plan, lines), plan.local.bytes));
    const RingShape ring = plan.neighbour_ring(lines);
    EXPECT_TRUE(ring.channels >= 1 && ring.channels <= plan.ring_channels) << ring.channels;
    EXPECT_LE(ring.box_bytes(), plan.ring_bytes);
  }
}

TEST(MemoryPlan, UpToEightRanksTakeAtMost64MiBEachAtAnyBlockCap) {
  constexpr std::size_t kGpuPage = 2 << 20;
  each_single_clique([](const Topology& topology) {
    const MemoryPlan plan(topology, Hierarchy(topology.host_of));
    const std::size_t probes = topology.neighbours.size() * kWord;
    EXPECT_LE(round_up(plan.shared.bytes + probes, kGpuPage) + round_up(plan.local.bytes, kGpuPage), 64U << 20)
        << describe(topology);
  });
}

TEST(MemoryPlan, AcrossHostsARankStartsWithAtMost128MiBAndHasARingForEveryPeer) {
  for (int hosts = 2; hosts <= 512; ++hosts) {
    const Topology topology = equal_hosts(hosts, 8);
    const MemoryPlan plan(topology, Hierarchy(topology.host_of));
    EXPECT_LE(plan.shared.bytes + plan.local.bytes + plan.network_bytes(), 128U << 20) << hosts;
    EXPECT_GE(plan.network_rings.count(RingSet::Sends), 8 * (hosts - 1));
    EXPECT_TRUE(plan.network_rings.is_bulk(2 << 20));
    EXPECT_GE(plan.network_rings.shape(RingSet::Bulk).channels, kMaxWarpsPerBlock);
  }
}

TEST(MemoryPlan, RegionsOfOneCliqueDoNotOverlap) { each_single_clique(expect_no_overlap); }

TEST(MemoryPlan, RegionsOfSeveralLevelsDoNotOverlap) {
  for (const Backend backend : {Backend::Cuda, Backend::Host})
    for (const int hosts : {1, 2, 3, 9, 64, 1021})
      for (const int ranks_a_host : {1, 2, 7, 8, 9, 72})
        if (hosts * ranks_a_host > 1) expect_no_overlap(equal_hosts(hosts, ranks_a_host, backend));
  Topology interleaved = equal_hosts(64, 8);
  std::swap(interleaved.host_of[8], interleaved.host_of[16]);
  expect_no_overlap(interleaved);
}

}  // namespace
}  // namespace tutti::test
