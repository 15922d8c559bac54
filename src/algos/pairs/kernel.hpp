// The kernel for a group's sends and receives. One channel of one direction of one pair is a task. Each warp takes
// turns among its tasks and never blocks on one, so a group of any size completes on any number of warps.
#pragma once
#include "algos/timestamp.hpp"
#include "protocols/attendance.hpp"
#include "protocols/fifo.hpp"
#include "protocols/poison.hpp"
#include "protocols/transfer_table.hpp"

namespace tutti {

extern const KernelVariant transfers_kernel[], line_transfers_kernel[], fifo_transfers_kernel[];
extern const KernelVariant gate_kernel[], upload_kernel[];

/// Where there is room for one block only, the pass beside a group's collectives would keep them out for ever. This
/// tells it to give way if they show no sign of running, by being logged or by waiting for a peer.
class Lookout {
 public:
  /// Call at each look at the AbortHandle.
  TUTTI_HD bool sees_no_collective(const Context& context) {
    const auto logged = static_cast<std::uint32_t>(load_relaxed(context.log.counters));
    bool quiet = logged == logged_;
    for (int rank = Warp::thread(); rank < context.ranks; rank += kWarpThreads)
      quiet &= load_relaxed(context.watch.awaited + rank) == 0;
    logged_ = logged;
    quiet_looks_ = Warp::all(quiet) ? quiet_looks_ + 1 : 0;
    const std::uint64_t now = Warp::broadcast(nanoseconds_now());
    if (quiet_looks_ <= 1) quiet_since_ = now;
    return quiet_looks_ > kLeastLooks && now - quiet_since_ > kPatience;
  }

 private:
  static constexpr std::uint64_t kPatience = 1'000'000'000;  // In nanoseconds.
  /// The clock runs on while another process has the GPU.
  static constexpr int kLeastLooks = 8;

  std::uint32_t logged_ = 0;
  int quiet_looks_ = 0;
  std::uint64_t quiet_since_ = 0;
};

/// What a launch's transfers go through. A kernel for less needs fewer registers.
enum class Paths : std::uint8_t { LineRings, Rings, RingsAndFifos };

template <Paths kPaths>
class TransferKernel {
 public:
  using Arguments = TransferArguments;

  /// Most launches end after one lap. The rest is kept out of line, to leave that lap its registers.
  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    const Attendance attendance(arguments.context.attendance, grid);
    grid.once([&] { begin(arguments); });
    Turn turn = Turn::HeldUp;
    if (arguments.is_first_pass()) turn = first_lap(grid, arguments);
    if (turn != Turn::Stopped && arguments.pass == Pass::Before) {
      grid.once([&] { *arguments.flags = {}; });
    } else if (turn != Turn::Finished || attendance.is_heir()) {
      if (turn == Turn::Stopped || !carry_on(grid, arguments, attendance)) give_up(grid.warp_group(), arguments);
    }
  }

 private:
  static constexpr bool kAnyRing = kPaths != Paths::LineRings;
  static constexpr bool kFifos = kPaths == Paths::RingsAndFifos;

  /// The later ones win when the turns of several tasks are summed up.
  enum class Turn : std::uint8_t { Finished, HeldUp, Moved, Stopped };

  /// How a task is to take its turn.
  struct Manner {
    bool from_start;
    bool holds_on;  ///< Its warp has nothing else to do.
  };

  TUTTI_HD static void begin(const Arguments& arguments) {
    if (arguments.pass == Pass::Beside) store_relaxed(&arguments.flags->started_beside, 1);
    if (arguments.logs_collective) record(arguments.context, arguments.collective);
    for (int i = Warp::thread(); arguments.logs_transfers && i < arguments.queues; i += kWarpThreads) {
      const P2pQueue& queue = arguments.queue_table()[i];
      if (queue.direction == Direction::Self || queue.is_logged_elsewhere) continue;
      const Kind kind = queue.direction == Direction::Send ? Kind::Send : Kind::Recv;
      const Transfer* transfers = arguments.transfers_of(queue);
      arguments.context.log.record(queue.transfers, [&](int k) {
        return Signature{static_cast<std::uint64_t>(transfers[k].bytes), queue.connector.peer, kind, transfers[k].type};
      });
    }
  }

  /// Calls `visit(queue, channel)` for each task of this warp in `block`, until one stops, and sums up their turns.
  template <class Visit>
  TUTTI_HD static Turn each_task(const Grid& grid, const Arguments& arguments, int block, const Visit& visit) {
    const P2pQueue* const queues = arguments.queue_table();
    const int warps = grid.warp_group().warps,
              first = block * Block::warps() + grid.warp_in_block - arguments.spare_warps;
    Turn all = Turn::Finished;
    TUTTI_NO_UNROLL
    for (int task = first < 0 ? first + warps : first; task < arguments.tasks && all != Turn::Stopped; task += warps) {
      int index = 0, channel = task;
      if (arguments.interleaved) {
        channel = task / arguments.queues;
        index = task - channel * arguments.queues;
      } else {
        while (channel >= queues[index].tasks) channel -= queues[index++].tasks;
      }
      all = greater(all, visit(queues[index], channel));
    }
    return all;
  }

  TUTTI_HD static bool has_one_task_a_warp(const Grid& grid, const Arguments& arguments) {
    return arguments.is_last_pass() && arguments.tasks <= grid.warp_group().warps;
  }

  TUTTI_HD static Turn first_lap(const Grid& grid, const Arguments& arguments) {
    const int task = grid.warp() - arguments.spare_warps;
    if (task < 0 || task >= arguments.tasks) return is_healthy(grid, arguments) ? Turn::Finished : Turn::Stopped;
    return each_task(grid, arguments, grid.block, [&](const P2pQueue& queue, int channel) {
      return take_turn(grid, arguments, queue, channel, {true, has_one_task_a_warp(grid, arguments)});
    });
  }

  /// Goes round the tasks that have had a first turn. Returns false if the communicator stops.
  static TUTTI_HD_COLD bool carry_on(Grid grid, const Arguments& arguments, Attendance attendance) {
    const Context& context = arguments.context;
    if (!is_healthy(grid, arguments)) return false;
    const bool is_beside = arguments.pass == Pass::Beside;
    const bool holds_on = has_one_task_a_warp(grid, arguments) && !attendance.is_heir();
    BlockSet blocks = attendance.inherit();
    blocks.add(BlockSet(grid.block));
    SpinWait spin;
    Lookout lookout;
    for (bool looks = holds_on;;) {
      Turn lap = Turn::Finished;
      for (BlockSet left = blocks; !left.empty();) {
        lap = greater(lap, each_task(grid, arguments, left.take(), [&](const P2pQueue& queue, int channel) {
                        if (is_beside && !Warp::all(load_relaxed(&arguments.flags->collectives_ended) == 0))
                          return Turn::Finished;
                        const Turn turn = take_turn(grid, arguments, queue, channel, {false, holds_on});
                        if (looks && !is_beside && turn == Turn::HeldUp)
                          context.watch.report_waiting_for(queue.connector.peer);
                        return turn;
                      }));
      }
      if (lap == Turn::Finished || lap == Turn::Stopped) return lap == Turn::Finished;
      if (lap == Turn::Moved) spin = {};
      looks = holds_on || spin.should_check_abort();
      if (!looks) continue;
      if (!Warp::all(!context.watch.stopped())) return false;
      if (is_beside ? arguments.may_be_in_the_way && lookout.sees_no_collective(context) : attendance.leave())
        return true;
    }
  }

  /// Also waits for the previous kernel. Doing that as late as possible hides the reading of the table.
  TUTTI_HD static bool is_healthy(const Grid& grid, const Arguments& arguments) {
    grid.pdl_wait();
    return Warp::all(arguments.context.is_healthy());
  }

  TUTTI_HD static Turn take_turn(const Grid& grid, const Arguments& arguments, const P2pQueue& queue, int channel,
                                 Manner manner) {
    if (queue.direction == Direction::Self) {
      if (!manner.from_start) return Turn::Finished;
      if (!is_healthy(grid, arguments)) return Turn::Stopped;
      const Transfer* const copies = arguments.transfers_of(queue);
      for (int i = 0; i < queue.transfers; ++i)
        copy_rows(copies[i].data, copies[i].source, copies[i].bytes, channel, queue.tasks);
      return Turn::Finished;
    }
    if constexpr (kFifos) {
      if (queue.is_fifo) return advance_in_fifo(grid, arguments, queue, channel, manner);
    }
    const bool sends = queue.direction == Direction::Send;
    if constexpr (kAnyRing) {
      if (!queue.shape.lines) {
        return advance(grid, arguments, queue, channel, manner, sends, [&](std::uint64_t position, std::uint64_t memo) {
          return PlainRing(queue.connector, queue.shape, channel, position, memo, arguments.proxy,
                           arguments.context.watch);
        });
      }
    }
    const Connector connector = queue.connector;
    if (sends)
      return advance(grid, arguments, queue, channel, manner, true, [&](std::uint64_t position, std::uint64_t memo) {
        return LineRing(connector, true, channel, position, memo);
      });
    return advance(grid, arguments, queue, channel, manner, false, [&](std::uint64_t position, std::uint64_t memo) {
      return LineRing(connector, false, channel, position, memo);
    });
  }

  /// Advances one task until it finishes or is held up.
  template <class OpenRing>
  TUTTI_HD static Turn advance(const Grid& grid, const Arguments& arguments, const P2pQueue& queue, int channel,
                               Manner manner, bool sends, const OpenRing& open_ring) {
    const Transfer* const transfers = arguments.transfers_of(queue);
    const int count = queue.transfers, other_channels = queue.shape.channels - 1;
    Cursor* const saved = queue.cursors + channel;
    std::byte* data;
    std::int64_t bytes, offset;
    int index = 0, piece, left_in_piece;
    const auto begin_transfer = [&] {
      data = transfers[index].data;
      bytes = transfers[index].bytes;
      piece = left_in_piece = transfers[index].piece_bytes;
      offset = kFifos && transfers[index].takes_fifo ? bytes : channel * piece;
    };
    begin_transfer();

    grid.pdl_wait();
    const std::uint64_t broken = load_relaxed(arguments.context.broken);
    auto ring = open_ring(saved->position, saved->memo);
    if (!Warp::all(broken == 0)) return Turn::Stopped;
    if (!manner.from_start) {
      index = saved->transfer;
      if (index == count) return flush(arguments, queue, sends, *saved);
      begin_transfer();
      offset = saved->offset;
      left_in_piece = saved->left_in_piece;
    }

    Turn turn = Turn::HeldUp;
    for (SpinWait spin;;) {
      if (offset < bytes || offset == 0) {
        const int move = ring.fit(static_cast<int>(lesser<std::int64_t>(left_in_piece, bytes - offset)));
        if (!(sends ? ring.try_send(data + offset, move) : ring.try_receive(data + offset, move))) {
          if (!manner.holds_on || spin.should_check_abort()) break;
          continue;
        }
        turn = Turn::Moved;
        spin = {};
        offset += move;
        left_in_piece -= move;
        if (left_in_piece == 0) {
          offset += other_channels * piece;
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
    // A warp with other tasks starts those before it waits for the proxy.
    return must_flush(queue, sends) && !manner.holds_on ? Turn::Moved : flush(arguments, queue, sends, *saved);
  }

  /// The same through a FIFO. If the peer's engines have run on after a fault, the task stays held up, so that the
  /// watchdog asks that peer.
  TUTTI_HD static Turn advance_in_fifo(const Grid& grid, const Arguments& arguments, const P2pQueue& queue, int channel,
                                       Manner manner) {
    if (!is_healthy(grid, arguments)) return Turn::Stopped;
    const FifoChannel fifo(*reinterpret_cast<Fifo*>(queue.connector.outbox), queue.direction == Direction::Send,
                           channel);
    const Transfer* const transfers = arguments.transfers_of(queue);
    Cursor* const saved = queue.cursors + channel;
    int index = manner.from_start ? 0 : saved->transfer;
    std::int64_t offset = manner.from_start ? 0 : saved->offset;

    Turn turn = Turn::HeldUp;
    for (SpinWait spin; turn != Turn::Finished;) {
      const Transfer* const transfer = index < queue.transfers ? transfers + index : nullptr;
      if (transfer != nullptr && (!transfer->takes_fifo || offset >= transfer->bytes)) {
        ++index;
        offset = 0;
      } else if (transfer != nullptr && fifo.try_move(transfer->data, transfer->bytes, transfer->piece_bytes, offset)) {
        offset += transfer->piece_bytes;
        turn = Turn::Moved;
        spin = {};
      } else if (transfer == nullptr && fifo.peer_is_sound()) {
        turn = Turn::Finished;
      } else if (!manner.holds_on || spin.should_check_abort()) {
        break;
      }
    }

    Warp::sync();
    if (Warp::thread() == 0) *saved = {.offset = offset, .transfer = index};
    Warp::sync();
    return turn;
  }

  /// A rank may exit as soon as its kernel ends, so what it has sent must be on its way by then.
  TUTTI_HD static bool must_flush(const P2pQueue& queue, bool sends) {
    return kAnyRing && sends && queue.connector.is_remote();
  }

  TUTTI_HD static Turn flush(const Arguments& arguments, const P2pQueue& queue, bool sends, Cursor& saved) {
    if (!must_flush(queue, sends)) return Turn::Finished;
    bool flushed = true;
    if (Warp::thread() == 0) {
      flushed = arguments.proxy.flush(saved.memo, arguments.context.watch, queue.connector.peer);
      saved.memo = 0;  // Later laps then need not read across PCIe.
    }
    Warp::sync();
    return Warp::all(flushed) ? Turn::Finished : Turn::Stopped;
  }

  static TUTTI_HD_COLD void give_up(WarpGroup warp_group, const Arguments& arguments) {
    if (!arguments.is_last_pass()) return store_relaxed(arguments.context.broken, 1);  // The last pass will poison.
    const Poison poison(arguments.context, warp_group);
    for (int i = 0; i < arguments.queues; ++i) {
      const P2pQueue& queue = arguments.queue_table()[i];
      const Transfer* transfers = arguments.transfers_of(queue);
      for (int k = 0; queue.direction != Direction::Send && k < queue.transfers; ++k)
        poison.fill(transfers[k].data, transfers[k].bytes);
    }
  }
};

/// Keeps a group's collectives back until the block that runs beside them has started, or they could take all the room.
/// It gives up after a moment, in case that block is queued behind it.
struct GateKernel {
  struct Arguments {
    const PassFlags* flags;
  };

  TUTTI_HD static void run(const Grid& /*grid*/, const Arguments& arguments) {
    constexpr int kLooks = 8;
    SpinWait spin;
    for (int looks = 0; looks < kLooks && load_relaxed(&arguments.flags->started_beside) == 0;)
      if (spin.should_check_abort()) ++looks;
  }
};

/// Writes part of a table that is too large for kernel parameters. Going through launches, rather than through
/// memory that the host owns, means that a captured graph carries its own tables. It also sets flags that a
/// running kernel polls.
struct UploadKernel {
  struct Arguments {
    std::byte* to;
    int words;
    std::uint64_t word[kInlineTableBytes / 8];
  };

  TUTTI_HD static void run(const Grid& /*grid*/, const Arguments& arguments) {
    for (int i = Block::thread(); i < arguments.words; i += Block::threads())
      store_relaxed(reinterpret_cast<std::uint64_t*>(arguments.to) + i, arguments.word[i]);
  }
};

}  // namespace tutti
