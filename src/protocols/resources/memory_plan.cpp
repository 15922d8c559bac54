#include "protocols/resources/memory_plan.hpp"

#include <algorithm>
#include <bit>

#include "algos/catalogue.hpp"
#include "algos/direct.hpp"
#include "algos/transfers.hpp"
#include "protocols/eager.hpp"

namespace tutti {
namespace {

// With packets (8 MiB at most), eager calls (4) and the rank's own 4, these keep a communicator under 64 MiB.
constexpr std::size_t kStagedBudget = 24 << 20;
constexpr std::size_t kRingBudget = 14 << 20;
constexpr std::size_t kNetworkRingBudget = 16 << 20;

constexpr int kLargestGpuSlotRows = 2048;
constexpr int kHostSlotRows = 128;  // Small enough to stay in a core's cache.
constexpr int kHostRingChannels = 16;
constexpr int kPlainPieceRows = 32;
constexpr int kNetworkPieceRows = 128;
constexpr int kMostNetworkChannels = 8;
constexpr std::size_t kSmallestNetworkRing = 32 << 10;
constexpr std::size_t kWord = sizeof(std::uint64_t);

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

RingShape shape_network_ring(int rings) {
  constexpr std::size_t kFullChannel = ring_bytes_per_channel(kNetworkPieceRows);
  const std::size_t bytes =
      std::clamp(std::bit_floor(kNetworkRingBudget / rings), kSmallestNetworkRing, kMostNetworkChannels * kFullChannel);
  const std::size_t channels = std::max<std::size_t>(bytes / kFullChannel, 1);
  return {static_cast<std::uint16_t>(channels),
          static_cast<std::uint16_t>(bytes / channels / ring_bytes_per_channel(1))};
}

}  // namespace

MemoryPlan::MemoryPlan(const Topology& topology, const Hierarchy& hierarchy) : mailboxes(hierarchy) {
  const bool on_gpu = topology.neighbour_devices[0].backend == Backend::Cuda;
  const std::size_t ranks = hierarchy.ranks(), neighbours = topology.neighbours.size();
  limit = {topology.max_blocks, on_gpu ? kMaxWarpsPerBlock : 1, topology.max_overlapping_blocks};
  const std::size_t blocks = limit.count;

  Arena ours;
  local.broken = ours.take(kWord);
  local.failures = ours.take(kWord);
  local.pass_flags = ours.take(sizeof(PassFlags));
  local.attendance = ours.take(Attendance::kWords * kWord);
  local.log_counters = ours.take(CallLog::counter_count(hierarchy.ranks()) * kWord);
  local.bytes = ours.used();
  if (ranks == 1) return;  // All the rest is for talking to peers.

  std::size_t staged_bytes = 0, eager_bytes = mailboxes.offset(neighbours > kMaxPeers ? hierarchy.levels() : 1, 0);
  if (hierarchy.levels() > 1) {
    levels.emplace(hierarchy, limit.count);
    ring_sets = 2;
    staged_bytes = neighbours > kMaxPeers ? levels->inbox_bytes() : levels->box_offset(1, 0);
  } else {
    const std::size_t slots = blocks * 2 * (ranks - 1);
    staged_slot_rows = std::min<int>(kStagedBudget / slots / kRowBytes, on_gpu ? kLargestGpuSlotRows : kHostSlotRows);
    staged_bytes = slots * staged_slot_rows * kRowBytes;
    eager_bytes = std::max(eager_bytes,
                           (ranks - 1) * EagerMesh::sender_bytes(batch_depth(ProtocolKind::Line, hierarchy.ranks())));
    packet_bytes =
        limit.all_warps() * packet_bytes_per_channel(on_gpu ? LinePackets::kWireBytes : NarrowPackets::kWireBytes);
  }

  // Half of the warps send while the other half receive.
  constexpr std::size_t kLineChannel = ring_bytes_per_channel(RingShape::kLinePieceRows);
  const std::size_t affordable = kRingBudget / std::max<std::size_t>(neighbours - 1, 1) / kLineChannel;
  ring_channels = std::max<int>(std::min<std::size_t>(affordable, on_gpu ? limit.all_warps() / 2 : kHostRingChannels),
                                kPlainPieceRows / RingShape::kLinePieceRows);
  ring_bytes = ring_channels * kLineChannel;
  if (topology.hosts > 1) {
    network_rings = std::min(hierarchy.ranks() - 1, topology.max_net_peers);
    network_ring = shape_network_ring(network_rings);
  }

  Arena theirs;
  shared.staged_semaphores = theirs.take(kStagedSemaphoreSets * staged_semaphore_words() * kWord);
  shared.direct_semaphores = theirs.take(blocks * kMaxPeers * DirectMesh::kWordsPerPair * kWord);
  shared.ring_semaphores =
      theirs.take(ring_sets * neighbours * ring_channels * RingShape::kSemaphoresPerChannel * kWord);
  shared.mailbox_semaphores = theirs.take(MailboxPlan::kSemaphores * kWord);
  shared.eager_credits = theirs.take(kWord * (kMaxPeers - 1) * EagerMesh::kCreditWords);
  shared.rings = theirs.take(ring_sets * (neighbours - 1) * ring_bytes);
  shared.lasting = theirs.used();
  shared.packets = theirs.take(packet_bytes);
  shared.eager = theirs.take(eager_bytes);
  shared.staged = theirs.take(staged_bytes);
  shared.bytes = theirs.used();

  const std::size_t queues = std::min<std::size_t>(2 * (neighbours + network_rings), kMaxTransfersPerGroup);
  local.packet_rounds = ours.take(limit.all_warps() * kWord);
  local.eager_rounds = ours.take(EagerMesh::kMostChannels * kWord);
  local.known_credits = ours.take(kWord * EagerMesh::kMostChannels * kMaxPeers);
  local.staged_rounds = ours.take(HierarchyView::kMaxLevels * blocks * kWord);
  local.direct_rounds = ours.take(blocks * kWord);
  local.neighbour_cursors = ours.take(ring_sets * neighbours * 2 * ring_channels * sizeof(Cursor));
  local.network_cursors = ours.take(std::size_t{2} * all_network_rings() * network_ring.channels * sizeof(Cursor));
  local.table = ours.take(queues * sizeof(P2pQueue) + kMaxTransfersPerGroup * sizeof(Transfer));
  local.mailbox_cursors = ours.take(sizeof(Cursor) * 2 * MailboxPlan::kMostMailboxes * MailboxPlan::kChannels);
  local.collective_table = ours.take(std::max<std::size_t>(queues, MailboxPlan::kMostMailboxes) * sizeof(P2pQueue) +
                                     (MailboxPlan::kMostMailboxes + 2 * ranks) * sizeof(Transfer));
  local.tree_parts = ours.take(mailboxes.parts_bytes());
  if (levels) {
    local.hierarchy_view = ours.take(sizeof(HierarchyView));
    local.rank_at = ours.take(ranks * sizeof(std::int32_t));
    local.chunks = ours.take(std::size_t{1} * levels->channels() * levels->chunk_bytes());
  }
  local.bytes = ours.used();
}

int MemoryPlan::packet_channels(bool lines) const {
  const std::size_t per_channel = packet_bytes_per_channel(lines ? LinePackets::kWireBytes : NarrowPackets::kWireBytes);
  return static_cast<int>(packet_bytes / per_channel);
}

std::size_t MemoryPlan::network_inbox_bytes() const {
  return levels->inbox_bytes() - levels->box_offset(1, 0) + all_network_rings() * network_ring.box_bytes() +
         mailboxes.bytes() - mailboxes.offset(1, 0);
}

RingShape MemoryPlan::neighbour_ring(bool lines) const {
  const int piece_rows = lines ? RingShape::kLinePieceRows : kPlainPieceRows;
  return {static_cast<std::uint16_t>(ring_bytes / ring_bytes_per_channel(piece_rows)),
          static_cast<std::uint16_t>(piece_rows), lines};
}

}  // namespace tutti
