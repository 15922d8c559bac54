// The kernel for a group's sends and receives. One lane of one direction of one pair is a task. Each warp takes turns
// among its tasks and never blocks on one, so a group of any size completes on any number of warps.
#pragma once
#include "algos/poison.hpp"
#include "algos/ring.hpp"

namespace tutti {

struct Transfer {
  std::byte* data;
  const std::byte* source;  ///< For a send to oneself: `data` is its receive's buffer.
  std::int64_t bytes;
  Type type;
  std::int32_t piece_bytes;
};

/// Where a task stands, in device memory. Only `position` and `memo` last from one launch to the next.
struct Cursor {
  std::uint64_t position;
  std::int64_t offset;  ///< In the present transfer.
  std::int32_t transfer;
  std::int32_t left_in_piece;
  std::uint64_t memo;  ///< A line ring's last credit, or a plain ring's last request to the proxy.
};

enum class Direction : std::uint8_t { Send, Receive, Self };

/// The transfers that go one way between this rank and one peer, in order.
struct Stream {
  Channel channel;
  Cursor* cursors;  ///< One a lane.
  RingShape shape;
  Direction direction;
  std::uint16_t tasks;       ///< The lanes that its longest transfer reaches.
  std::uint16_t first_warp;  ///< Runs its lane 0.
  std::int32_t first_transfer;
  std::int32_t transfers;
};

/// Kernel parameters hold 4 KiB.
inline constexpr int kInlineTableBytes = 3584;

struct TransferArguments {
  Context context;
  ProxyQueue queue;
  bool hand_over;
  bool is_collective;  ///< The transfers make up `collective`, whose entry in the log has the size.
  bool one_task_a_warp;
  Signature collective;
  int streams;
  const std::byte* uploaded;  ///< The table, if it does not fit below: the streams, then the transfers.
  alignas(8) std::byte table[kInlineTableBytes];

  TUTTI_HD const Stream* stream_table() const { return reinterpret_cast<const Stream*>(uploaded ? uploaded : table); }
  TUTTI_HD const Transfer* transfers_of(const Stream& stream) const {
    return reinterpret_cast<const Transfer*>(stream_table() + streams) + stream.first_transfer;
  }
};

/// `kAnyRing` is false in the kernel for launches whose rings all carry line packets, which needs fewer registers.
template <bool kAnyRing>
class TransferKernel {
 public:
  using Arguments = TransferArguments;

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    grid.once([&] { log(arguments); });
    if (!progress(grid, arguments)) poison_receives(grid.crew(), arguments);
  }

 private:
  enum class Turn : std::uint8_t { Finished, Moved, HeldUp, Stopped };

  TUTTI_HD static void log(const Arguments& arguments) {
    if (arguments.is_collective) record(arguments.context, arguments.collective);
    for (int i = Warp::thread(); i < arguments.streams; i += kWarpThreads) {
      const Stream& stream = arguments.stream_table()[i];
      if (stream.direction == Direction::Self) continue;
      const Kind kind = stream.direction == Direction::Send ? Kind::Send : Kind::Recv;
      const Transfer* transfers = arguments.transfers_of(stream);
      arguments.context.log.record(stream.transfers, [&](int k) {
        const auto bytes = static_cast<std::uint64_t>(arguments.is_collective ? 0 : transfers[k].bytes);
        return Signature{bytes, stream.channel.peer, kind, transfers[k].type, Op::Sum, arguments.is_collective};
      });
    }
  }

  TUTTI_HD static bool progress(const Grid& grid, const Arguments& arguments) {
    const Watch& watch = arguments.context.watch;
    const Crew crew = grid.crew();
    Patience patience;
    for (bool first_turn = true, report = false;; first_turn = false) {
      bool finished = true, had_a_task = false;
      TUTTI_NO_UNROLL
      for (int i = 0; i < arguments.streams; ++i) {
        const Stream& stream = arguments.stream_table()[i];
        const int distance = crew.warp - stream.first_warp;
        TUTTI_NO_UNROLL
        for (int lane = distance < 0 ? distance + crew.warps : distance; lane < stream.tasks; lane += crew.warps) {
          const Turn turn = take_turn(grid, arguments, stream, lane, first_turn);
          if (turn == Turn::Stopped) return false;
          if (turn == Turn::Moved) patience = {};
          if (report && turn == Turn::HeldUp) watch.report_waiting_for(stream.channel.peer);
          finished &= turn == Turn::Finished;
          had_a_task = true;
        }
      }
      if (finished) return had_a_task || is_healthy(grid, arguments);
      report = arguments.one_task_a_warp || patience.wears_thin();
      if (report && !Warp::all(!watch.stopped())) return false;
    }
  }

  /// Also waits for the previous kernel. Doing that as late as possible hides the reading of the table.
  TUTTI_HD static bool is_healthy(const Grid& grid, const Arguments& arguments) {
    grid.take_turn(arguments.hand_over);
    return Warp::all(load_relaxed(arguments.context.broken) == 0);
  }

  TUTTI_HD static Turn take_turn(const Grid& grid, const Arguments& arguments, const Stream& stream, int lane,
                                 bool first_turn) {
    if (stream.direction == Direction::Self) {
      if (!first_turn) return Turn::Finished;
      if (!is_healthy(grid, arguments)) return Turn::Stopped;
      const Transfer* const copies = arguments.transfers_of(stream);
      for (int i = 0; i < stream.transfers; ++i)
        copy_rows(copies[i].data, copies[i].source, copies[i].bytes, lane, stream.tasks);
      return Turn::Finished;
    }
    const bool sends = stream.direction == Direction::Send;
    if constexpr (kAnyRing) {
      if (!stream.shape.lines) {
        return advance(grid, arguments, stream, lane, first_turn, sends,
                       [&](std::uint64_t position, std::uint64_t memo) {
                         return PlainRing(stream.channel, stream.shape, lane, position, memo, arguments.queue,
                                          arguments.context.watch);
                       });
      }
    }
    const Channel channel = stream.channel;
    if (sends)
      return advance(grid, arguments, stream, lane, first_turn, true, [&](std::uint64_t position, std::uint64_t memo) {
        return LineRing(channel, true, lane, position, memo);
      });
    return advance(grid, arguments, stream, lane, first_turn, false, [&](std::uint64_t position, std::uint64_t memo) {
      return LineRing(channel, false, lane, position, memo);
    });
  }

  /// Advances one task until it finishes or is held up. A warp with nothing else to do holds on much longer.
  template <class OpenRing>
  TUTTI_HD static Turn advance(const Grid& grid, const Arguments& arguments, const Stream& stream, int lane,
                               bool first_turn, bool sends, const OpenRing& open_ring) {
    const Transfer* const transfers = arguments.transfers_of(stream);
    const int count = stream.transfers, other_lanes = stream.shape.lanes - 1;
    Cursor* const saved = stream.cursors + lane;
    std::byte* data;
    std::int64_t bytes, offset;
    int index = 0, piece, left_in_piece;
    const auto begin_transfer = [&] {
      data = transfers[index].data;
      bytes = transfers[index].bytes;
      piece = left_in_piece = transfers[index].piece_bytes;
      offset = lane * piece;
    };
    begin_transfer();

    grid.take_turn(arguments.hand_over);
    const std::uint64_t broken = load_relaxed(arguments.context.broken);
    auto ring = open_ring(saved->position, saved->memo);
    if (!Warp::all(broken == 0)) return Turn::Stopped;
    if (!first_turn) {
      index = saved->transfer;
      if (index == count) return Turn::Finished;
      begin_transfer();
      offset = saved->offset;
      left_in_piece = saved->left_in_piece;
    }

    Turn turn = Turn::HeldUp;
    for (Patience patience;;) {
      if (offset < bytes || offset == 0) {
        const int move = ring.fit(static_cast<int>(lesser<std::int64_t>(left_in_piece, bytes - offset)));
        if (!(sends ? ring.try_send(data + offset, move) : ring.try_receive(data + offset, move))) {
          if (!arguments.one_task_a_warp || patience.wears_thin()) break;
          continue;
        }
        turn = Turn::Moved;
        patience = {};
        offset += move;
        left_in_piece -= move;
        if (left_in_piece == 0) {
          offset += other_lanes * piece;
          left_in_piece = piece;
        }
        if (offset < bytes) continue;
      }
      if (++index == count) break;
      begin_transfer();
    }

    Warp::sync();
    if (Warp::thread() == 0) *saved = {ring.position(), offset, index, left_in_piece, ring.memo()};
    Warp::sync();
    if (index < count) return turn;
    // A rank may exit as soon as its kernel ends, so what it has sent must be on its way by then.
    const bool flushed = !kAnyRing || !sends || !stream.channel.is_remote() ||
                         Warp::all(Warp::thread() != 0 ||
                                   arguments.queue.flush(ring.memo(), arguments.context.watch, stream.channel.peer));
    return flushed ? Turn::Finished : Turn::Stopped;
  }

  static TUTTI_HD_COLD void poison_receives(Crew crew, const Arguments& arguments) {
    const Poison poison(arguments.context, crew);
    for (int i = 0; i < arguments.streams; ++i) {
      const Stream& stream = arguments.stream_table()[i];
      const Transfer* transfers = arguments.transfers_of(stream);
      for (int k = 0; stream.direction != Direction::Send && k < stream.transfers; ++k)
        poison.fill(transfers[k].data, transfers[k].bytes);
    }
  }
};

/// Writes part of a table that is too large for kernel parameters. Going through launches, rather than through
/// memory that the host owns, means that a captured graph carries its own tables.
struct UploadKernel {
  struct Arguments {
    std::byte* to;
    int words;
    std::uint64_t word[kInlineTableBytes / 8];
  };

  TUTTI_HD static void run(const Grid& /*grid*/, const Arguments& arguments) {
    for (int i = Block::thread(); i < arguments.words; i += Block::threads())
      reinterpret_cast<std::uint64_t*>(arguments.to)[i] = arguments.word[i];
  }
};

}  // namespace tutti
