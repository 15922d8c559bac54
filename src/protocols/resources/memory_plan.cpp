#include "protocols/resources/memory_plan.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "protocols/attendance.hpp"
#include "protocols/broadcast_ring.hpp"
#include "protocols/direct.hpp"
#include "protocols/eager.hpp"
#include "protocols/fifo.hpp"
#include "protocols/transfer_table.hpp"

namespace tutti {
namespace {

// With staged inboxes (24 MiB), packets (8 at most), eager calls (4) and the rank's own 4, this keeps a communicator of
// one clique under 64 MiB.
constexpr std::size_t kRingBudget = 14 << 20;
/// On more than 64 hosts, this leaves the trees their room within 128 MiB.
constexpr std::size_t kRingBudgetInDeepJobs = 10 << 20;

constexpr int kHostRingChannels = 16;
constexpr int kPlainPieceRows = 32;

constexpr std::size_t ring_bytes_per_channel(int piece_rows) {
  return std::size_t{RingShape::kPieces} * piece_rows * kRowBytes;
}
constexpr std::size_t packet_bytes_per_channel(int wire_bytes) { return std::size_t{2} * kMaxPeers * wire_bytes; }

/// Hands out consecutive offsets.
class Arena {
 public:
  std::size_t take(std::size_t bytes) { return std::exchange(used_, used_ + round_up(bytes, kRowBytes)); }
  std::size_t used() const { return used_; }

 private:
  std::size_t used_ = 0;
};

/// Whether each host is one clique, and only the network joins them.
bool has_trees(const Topology& topology, const Hierarchy& hierarchy) {
  return topology.hosts > 1 && hierarchy.cliques(0) == topology.hosts && topology.domain_of.empty();
}

}  // namespace

MemoryPlan::MemoryPlan(const Topology& topology, const Hierarchy& hierarchy)
    : limit{topology.max_blocks, topology.neighbour_devices[0].backend == Backend::Cuda ? kMaxWarpsPerBlock : 1,
            topology.max_overlapping_blocks},
      has_levels(hierarchy.levels() > 1),
      staged(hierarchy, topology.hosts, limit,
             has_trees(topology, hierarchy) && topology.algorithm.empty() && !topology.has_profile),
      trees(has_trees(topology, hierarchy) ? MultiTreeLayout(hierarchy, staged.channels()) : MultiTreeLayout()),
      mailboxes(hierarchy),
      ring_sets(has_levels ? 2 : 1) {
  const bool on_gpu = topology.neighbour_devices[0].backend == Backend::Cuda;
  const std::size_t ranks = hierarchy.ranks(), neighbours = topology.neighbours.size();
  const std::size_t blocks = limit.count;

  // Half of the warps send while the other half receive.
  constexpr std::size_t kLineChannel = ring_bytes_per_channel(RingShape::kLinePieceRows);
  const std::size_t ring_budget = hierarchy.levels() > 3 ? kRingBudgetInDeepJobs : kRingBudget;
  const std::size_t affordable = ring_budget / std::max<std::size_t>(neighbours - 1, 1) / kLineChannel;
  ring_channels = std::max<int>(std::min<std::size_t>(affordable, on_gpu ? limit.all_warps() / 2 : kHostRingChannels),
                                kPlainPieceRows / RingShape::kLinePieceRows);
  ring_bytes = ring_channels * kLineChannel;
  if (topology.hosts > 1) network_rings = NetworkRingPlan(std::min(hierarchy.ranks() - 1, topology.max_net_peers));

  Arena ours;
  local.broken = ours.take(kWord);
  local.failures = ours.take(kWord);
  local.pass_flags = ours.take(sizeof(PassFlags));
  local.attendance = ours.take(Attendance::kWords * kWord);
  local.log_counters = ours.take(CallLog::counter_count(hierarchy.ranks()) * kWord);
  local.bytes = ours.used();
  if (ranks == 1) return;  // All the rest is for talking to peers.

  const int levels_in_host = neighbours > kMaxPeers ? hierarchy.levels() : 1;
  const std::size_t line_eager_bytes =
      has_levels ? 0 : (ranks - 1) * EagerMesh::sender_bytes(batch_depth(ProtocolKind::Eager, hierarchy.ranks()));
  const std::size_t broadcasters = has_levels ? 0 : ranks - 1;
  const std::size_t mailbox_bytes = mailboxes.offset(levels_in_host, 0);
  packet_levels = topology.hosts == 1 ? hierarchy.levels() : 1;
  packet_bytes = packet_bytes_per_channel(on_gpu ? LinePackets::kWireBytes : NarrowPackets::kWireBytes) *
                 staged.channels() * limit.warps;

  Arena theirs;
  shared.staged_semaphores = theirs.take(staged_semaphores_offset(hierarchy.levels(), 0));
  shared.direct_semaphores = theirs.take(blocks * kMaxPeers * DirectMesh::kWordsPerPair * kWord);
  shared.ring_semaphores =
      theirs.take(ring_sets * neighbours * ring_channels * RingShape::kSemaphoresPerChannel * kWord);
  shared.mailbox_semaphores = theirs.take(MailboxPlan::kSemaphores * kWord);
  shared.broadcast_semaphores = theirs.take(broadcasters * BroadcastMesh::kSemaphores * kWord);
  shared.eager_credits = theirs.take(kWord * (kMaxPeers - 1) * EagerMesh::kCreditWords);
  shared.rings = theirs.take(ring_sets * (neighbours - 1) * ring_bytes);
  shared.lasting = theirs.used();
  shared.packets = theirs.take(packet_levels * packet_bytes);
  shared.eager = theirs.take(std::max(mailbox_bytes + broadcasters * BroadcastMesh::kBoxBytes, line_eager_bytes));
  shared.broadcasts = shared.eager + mailbox_bytes;
  shared.staged = theirs.take(staged.box_offset(levels_in_host, 0));
  shared.bytes = theirs.used();

  const std::size_t queues =
      std::min<std::size_t>(2 * (neighbours + network_rings.count(RingSet::Sends)), kMaxTransfersPerGroup);
  // Each way between a pair that has a bulk ring takes up to two more queues, and lists its transfers twice.
  const std::size_t bulk_queues = std::size_t{4} * network_rings.count(RingSet::Bulk);
  const std::size_t listings = bulk_queues > 0 ? 2 : 1;
  const std::size_t fifo_queues = has_levels ? 0 : 2 * ranks;
  local.packet_rounds = ours.take(kWord * packet_levels * limit.all_warps());
  local.eager_rounds = ours.take(EagerMesh::kMostChannels * kWord);
  local.known_credits = ours.take(kWord * EagerMesh::kMostChannels * kMaxPeers);
  local.staged_rounds = ours.take(hierarchy.levels() * blocks * kWord);
  local.direct_rounds = ours.take(blocks * kWord);
  local.neighbour_cursors = ours.take(ring_sets * neighbours * 2 * ring_channels * sizeof(Cursor));
  local.network_cursors = ours.take(2 * network_rings.channels() * sizeof(Cursor));
  local.fifo_cursors = ours.take(fifo_queues * Fifo::kChannels * sizeof(Cursor));
  local.table = ours.take((queues + bulk_queues + fifo_queues) * sizeof(P2pQueue) +
                          listings * kMaxTransfersPerGroup * sizeof(Transfer));
  local.mailbox_cursors = ours.take(sizeof(Cursor) * 2 * MailboxPlan::kMostMailboxes * MailboxPlan::kMostChannels);
  if (!has_levels)
    local.broadcast_cursors = ours.take(sizeof(BroadcastMesh::Cursor) * ranks * BroadcastMesh::kChannels);
  local.collective_table = ours.take(
      std::max<std::size_t>(queues, MailboxPlan::kMostMailboxes) * sizeof(P2pQueue) +
      (MailboxPlan::kMostMailboxes + std::min<std::size_t>(2 * ranks, kMaxTransfersPerGroup)) * sizeof(Transfer));
  local.tree_parts = ours.take(mailboxes.parts_bytes());
  if (has_levels) {
    local.hierarchy_view = ours.take(sizeof(HierarchyView));
    local.rank_at = ours.take(hierarchy.is_in_rank_order() ? 0 : ranks * sizeof(std::int32_t));
    local.carries = ours.take(staged.carry_bytes());
    local.multitree_tiles = ours.take(staged.channels() * kWord);
  }
  local.bytes = ours.used();
}

Blocks MemoryPlan::packet_limit(bool lines) const {
  const std::size_t per_channel = packet_bytes_per_channel(lines ? LinePackets::kWireBytes : NarrowPackets::kWireBytes);
  const int warps = std::min<int>(limit.warps, static_cast<int>(packet_bytes / per_channel) / staged.channels());
  return {staged.channels(), warps, limit.overlapping};
}

Blocks MemoryPlan::eager_limit() const {
  const int warps = std::min(limit.warps, limit.count >= kMaxWarpsPerBlock ? kMaxWarpsPerBlock / 2 : kMaxWarpsPerBlock);
  return {std::min(limit.count, EagerMesh::kMostChannels / warps), warps, limit.overlapping};
}

std::size_t MemoryPlan::staged_semaphores_offset(int level, int other) const {
  return kWord * StagedMesh::kSemaphoreSpacing * staged.channels() * (level * kMaxPeers + other);
}

std::size_t MemoryPlan::network_inbox_bytes() const {
  return staged.inbox_bytes() - staged.box_offset(1, 0) + mailboxes.bytes() - mailboxes.offset(1, 0);
}

RingShape MemoryPlan::neighbour_ring(bool lines) const {
  const int piece_rows = lines ? RingShape::kLinePieceRows : kPlainPieceRows;
  return {static_cast<std::uint16_t>(ring_bytes / ring_bytes_per_channel(piece_rows)),
          static_cast<std::uint16_t>(piece_rows), lines};
}

}  // namespace tutti
