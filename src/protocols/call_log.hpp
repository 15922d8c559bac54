// Kernels record each call here and watchdogs compare the logs, which finds mismatches in graph replays too.
#pragma once
#include <tutti/portable.hpp>

namespace tutti {

enum class Kind : std::uint8_t {
  AllReduce,
  ReduceScatter,
  Reduce,
  AllGather,
  Broadcast,
  AllToAll,
  Gather,
  Scatter,
  Send,
  Recv,
  OneSided,  ///< Never logged.
};

/// The first five are ncclRedOp_t's.
enum class Op : std::uint8_t { Sum, Prod, Max, Min, Avg, PreMulSum };

/// In ncclDataType_t's order.
enum class Type : std::uint8_t { I8, U8, I32, U32, I64, U64, F16, F32, F64, Bf16, E4m3, E5m2 };

TUTTI_HD constexpr bool reduces(Kind kind) { return kind <= Kind::Reduce; }
TUTTI_HD constexpr bool is_collective(Kind kind) { return kind < Kind::Send; }
TUTTI_HD constexpr bool is_transfer(Kind kind) { return kind == Kind::Send || kind == Kind::Recv; }
TUTTI_HD constexpr bool has_root(Kind kind) {
  return kind == Kind::Reduce || kind == Kind::Broadcast || kind == Kind::Gather || kind == Kind::Scatter;
}

TUTTI_HD constexpr int size_of(Type type) {
  if (type == Type::F16 || type == Type::Bf16) return 2;
  if (type == Type::I32 || type == Type::U32 || type == Type::F32) return 4;
  if (type == Type::I64 || type == Type::U64 || type == Type::F64) return 8;
  return 1;
}

/// What ranks must agree on. Type and op matter only to reductions.
struct Signature {
  std::uint64_t bytes = 0;  ///< The call's count times its element size. Below 2^56.
  std::int32_t peer = 0;    ///< The root, or the other end of a send or receive; else zero. Below 2^20.
  Kind kind = Kind::AllReduce;
  Type type = Type::U8;
  Op op = Op::Sum;
  bool direct = false;  ///< It works on registered windows.
};

/// Each word's top byte is the lap of the ring in which it was written, so a reader knows a whole, fresh entry.
struct alignas(16) LogEntry {
  static constexpr int kSequenceBits = 24;

  std::uint64_t size;  ///< [lap: 8][bytes: 56]
  std::uint64_t call;  ///< [lap: 8][sequence: 24][peer: 20][kind: 4][type: 4][direct: 1][op: 3]
};

/// Trivially copyable device handle.
struct CallLog {
  static constexpr std::uint64_t kEntries = 1 << 16;

  LogEntry* entries;  ///< A ring in host memory. Kernels write it and the watchdog reads it.
  /// In device memory: entries written, collectives called, then sends to and receives from each rank.
  std::uint64_t* counters;

  static constexpr std::size_t counter_count(int ranks) { return 2 + 2 * static_cast<std::size_t>(ranks); }

  /// Starts at one, since the ring starts zeroed.
  TUTTI_HD static constexpr std::uint64_t lap(std::uint64_t position) { return (position / kEntries + 1) & 0xff; }

  /// Collectives share one sequence, counted from zero. Sends and receives have one for each peer and direction.
  /// `call_at(i)` gives each of `count` calls of one sequence.
  template <class CallAt>
  TUTTI_HD void record(int count, const CallAt& call_at) const {
    const Signature first = call_at(0);
    const int stream = is_transfer(first.kind) ? 2 + 2 * first.peer + (first.kind == Kind::Recv ? 1 : 0) : 1;
    const std::uint64_t position = fetch_add_local(counters, count);
    const std::uint64_t sequence = fetch_add_local(counters + stream, count);
    TUTTI_NO_UNROLL
    for (int i = 0; i < count; ++i) write(position + i, sequence + i, call_at(i));
  }

  TUTTI_HD void record(const Signature& call) const {
    record(1, [&](int) { return call; });
  }

 private:
  TUTTI_HD void write(std::uint64_t position, std::uint64_t sequence, const Signature& call) const {
    const std::uint64_t mark = lap(position) << 56;
    LogEntry& entry = entries[position % kEntries];
    store_relaxed(&entry.size, mark | call.bytes);
    store_relaxed(&entry.call, mark | sequence % (1U << LogEntry::kSequenceBits) << 32 |
                                   static_cast<std::uint64_t>(call.peer) << 12 |
                                   static_cast<std::uint64_t>(call.kind) << 8 |
                                   static_cast<std::uint64_t>(call.type) << 4 | (call.direct ? 8U : 0U) |
                                   static_cast<std::uint64_t>(call.op));
  }
};

}  // namespace tutti
