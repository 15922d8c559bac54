// What the kernel for sends and receives is told.
#pragma once
#include "protocols/ring.hpp"

namespace tutti {

struct Transfer {
  std::byte* data;
  const std::byte* source;  ///< For a send to oneself: `data` is its receive's buffer.
  std::int64_t bytes;
  Type type;
  bool takes_fifo;           ///< Its ring's queue then only logs it.
  std::int32_t piece_bytes;  ///< Or its tiles' in a FIFO.
};

/// Where a task stands, in device memory. Only `position` and `memo` last from one table to the next.
struct Cursor {
  std::uint64_t position;
  std::int64_t offset;  ///< In the present transfer.
  std::int32_t transfer;
  std::int32_t left_in_piece;
  std::uint64_t memo;  ///< A line ring's last credit, or a plain ring's last request to the proxy.
};

enum class Direction : std::uint8_t { Send, Receive, Self };

/// The transfers that go one way through one ring, in order. Each of its channels is a task.
struct P2pQueue {
  Connector connector;
  Cursor* cursors;  ///< One a channel.
  RingShape shape;
  Direction direction;
  bool is_logged_elsewhere;  ///< By a queue that has all of the pair's transfers one way, in their order.
  std::uint16_t tasks;       ///< The channels that its longest transfer reaches.
  bool is_fifo;  ///< The connector's outbox is a Fifo. It shares its transfers with the queue of the pair's ring.
  std::int32_t first_transfer;
  std::int32_t transfers;
};

/// A table takes one launch, or three if its group has collectives too. A peer may make those before its end of the
/// transfers or after it, so the two must not wait for each other.
enum class Pass : std::uint8_t {
  Whole,
  Before,  ///< Does what needs no waiting.
  Beside,  ///< One block, which goes on until the collectives have ended.
  After,   ///< Does the rest.
};

/// Flags in device memory, which the pass before the collectives clears.
struct PassFlags {
  std::uint64_t started_beside;
  std::uint64_t collectives_ended;
};

/// Kernel parameters hold 4 KiB.
inline constexpr int kInlineTableBytes = 3584;

struct TransferArguments {
  Context context;
  ProxyQueue proxy;
  Pass pass;
  bool logs_collective;
  bool logs_transfers;
  bool interleaved;        ///< Queues have as many tasks each, and take turns, so that a block both sends and receives.
  bool may_be_in_the_way;  ///< The pass beside the collectives competes with them for room.
  Signature collective;
  PassFlags* flags;
  int queues;
  int tasks;
  int spare_warps;            ///< One if the first warp only logs.
  const std::byte* uploaded;  ///< The table, if it does not fit below: the queues, then the transfers.
  alignas(8) std::byte table[kInlineTableBytes];

  TUTTI_HD const P2pQueue* queue_table() const {
    return reinterpret_cast<const P2pQueue*>(uploaded ? uploaded : table);
  }
  TUTTI_HD const Transfer* transfers_of(const P2pQueue& queue) const {
    return reinterpret_cast<const Transfer*>(queue_table() + queues) + queue.first_transfer;
  }

  TUTTI_HD bool is_first_pass() const { return pass == Pass::Whole || pass == Pass::Before; }
  TUTTI_HD bool is_last_pass() const { return pass == Pass::Whole || pass == Pass::After; }
};

}  // namespace tutti
