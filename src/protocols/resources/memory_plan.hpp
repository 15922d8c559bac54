// Where everything lies in a rank's memory. The ranks of a host share one plan, so each knows its way round the
// others'.
#pragma once
#include "protocols/resources/mailbox_plan.hpp"
#include "protocols/resources/multitree_layout.hpp"
#include "protocols/resources/ring_plan.hpp"
#include "protocols/resources/staged_layout.hpp"
#include "transport/topology/topology.hpp"

namespace tutti {

/// The most sends and receives that one group may hold for one communicator.
inline constexpr int kMaxTransfersPerGroup = 32768;

/// Where one end of a connector keeps its box and its semaphores, in bytes.
struct BoxOffsets {
  std::size_t box;
  std::size_t semaphores;
};

struct MemoryPlan {
  MemoryPlan(const Topology& topology, const Hierarchy& hierarchy);

  /// Each of these fills the same bytes whichever format the ranks turn out to be able to use.
  Blocks packet_limit(bool lines) const;  ///< The part of `limit` that has channels in a PacketMesh.
  RingShape neighbour_ring(bool lines) const;

  /// The part of `limit` that has channels in the EagerMesh.
  Blocks eager_limit() const;
  std::size_t staged_semaphores_offset(int level, int other) const;

  /// For the levels above the host, and the mailboxes. Each inbox has an outbox of the same size beside it.
  std::size_t network_inbox_bytes() const;
  std::size_t network_bytes() const { return 2 * network_inbox_bytes() + trees.bytes(); }

  Blocks limit;
  bool has_levels;  ///< The ranks form more than one clique.
  StagedLayout staged;
  MultiTreeLayout trees;
  MailboxPlan mailboxes;
  int packet_levels = 0;         ///< How many, from level 0 up, have packets. Those never cross the network.
  std::size_t packet_bytes = 0;  ///< For each of them.
  std::size_t ring_bytes = 0;    ///< From one neighbour.
  int ring_channels = 0;         ///< The most, to one neighbour.
  int ring_sets = 1;             ///< To each neighbour. See RingSet.
  NetworkRingPlan network_rings;

  /// Offsets in the memory that neighbours write.
  struct {
    std::size_t staged_semaphores = 0;  ///< [level][other][channel]
    std::size_t direct_semaphores = 0;
    std::size_t ring_semaphores = 0;  ///< [set][neighbour][channel]
    std::size_t mailbox_semaphores = 0;
    std::size_t broadcast_semaphores = 0;  ///< [other]
    std::size_t eager_credits = 0;
    std::size_t rings = 0;       ///< [set][other neighbour]
    std::size_t lasting = 0;     ///< What lies before this may hold something between calls.
    std::size_t packets = 0;     ///< [level]
    std::size_t eager = 0;       ///< With lines, the EagerMesh's inbox. Otherwise the mailboxes,
    std::size_t broadcasts = 0;  ///< and after them the BroadcastMesh's boxes, [other].
    std::size_t staged = 0;      ///< [level][other]
    std::size_t bytes = 0;
  } shared;

  /// Offsets in the device memory that only this rank touches.
  struct {
    std::size_t broken = 0;
    std::size_t failures = 0;
    std::size_t pass_flags = 0;
    std::size_t attendance = 0;
    std::size_t log_counters = 0;
    std::size_t packet_rounds = 0;  ///< [level][channel]
    std::size_t eager_rounds = 0;
    std::size_t known_credits = 0;
    std::size_t staged_rounds = 0;  ///< [level][channel]
    std::size_t direct_rounds = 0;
    std::size_t neighbour_cursors = 0;  ///< [set][neighbour][direction][channel]
    std::size_t network_cursors = 0;    ///< [ring][direction][channel]
    std::size_t fifo_cursors = 0;       ///< [rank][direction][channel]
    std::size_t mailbox_cursors = 0;
    std::size_t broadcast_cursors = 0;
    std::size_t table = 0;
    std::size_t collective_table = 0;
    std::size_t tree_parts = 0;
    std::size_t hierarchy_view = 0;
    std::size_t rank_at = 0;
    std::size_t carries = 0;
    std::size_t multitree_tiles = 0;
    std::size_t bytes = 0;
  } local;
};

}  // namespace tutti
