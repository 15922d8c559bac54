// What a kernel is told about its communicator and its call.
#pragma once
#include <tutti/row.hpp>
#include <tutti/team.hpp>
#include <tutti/watch.hpp>

#include "protocols/call_log.hpp"

namespace tutti {

/// The most ranks in a clique, this one included.
inline constexpr int kMaxPeers = 8;

/// A set of a clique's other members. They are numbered in rank order, leaving out this rank.
class Others {
 public:
  constexpr Others() = default;
  TUTTI_HD explicit constexpr Others(unsigned bits) : bits_(bits) {}

  TUTTI_HD constexpr bool has(int other) const { return (bits_ & 1U << other) != 0; }
  TUTTI_HD constexpr bool empty() const { return bits_ == 0; }
  TUTTI_HD constexpr Others without(Others some) const { return Others(bits_ & ~some.bits_); }
  TUTTI_HD constexpr Others when(bool condition) const { return Others(condition ? bits_ : 0); }

  /// Those for which `test(other)` holds. The whole warp calls it, and thread i tests other i.
  template <class Test>
  TUTTI_HD static Others where(const Test& test) {
#ifdef __CUDA_ARCH__
    return Others(__ballot_sync(~0U, Warp::thread() < kMaxPeers - 1 && test(Warp::thread())));
#else
    unsigned bits = 0;
    for (int other = 0; other < kMaxPeers - 1; ++other) bits |= test(other) ? 1U << other : 0;
    return Others(bits);
#endif
  }

  /// Has thread i of the warp call `visit(i)`, if it is one of them.
  template <class Visit>
  TUTTI_HD void thread_each(const Visit& visit) const {
    if (empty()) return;
    for (int other = Warp::thread(); other < kMaxPeers - 1; other += kWarpThreads)
      if (has(other)) visit(other);
  }

 private:
  unsigned bits_ = 0;
};

/// A clique of `ranks` members, as member `rank` sees it.
struct Clique {
  int rank;
  int ranks;

  TUTTI_HD constexpr int rank_of(int other) const { return other < rank ? other : other + 1; }
  TUTTI_HD constexpr int other_of(int peer) const { return peer < rank ? peer : peer - 1; }
  TUTTI_HD constexpr Others all() const { return Others((1U << (ranks - 1)) - 1); }
  TUTTI_HD constexpr Others only(int peer) const { return peer == rank ? Others() : Others(1U << other_of(peer)); }
};

/// The same for every launch on a communicator.
struct Context {
  int rank;
  int ranks;
  AbortHandle watch;
  CallLog log;
  std::uint64_t* broken;  ///< In device memory, so it is cheap to read. Set after AbortHandle::stop, by host or kernel.
  std::uint64_t* failures;    ///< In device memory. Counts the warps that have given up.
  std::uint64_t* attendance;  ///< In device memory. See Attendance.

  TUTTI_HD bool is_healthy() const { return load_relaxed(broken) == 0; }
};

/// Whether the input, or the output, is one shard for each rank.
TUTTI_HD constexpr bool scatters(Kind kind) {
  return kind == Kind::ReduceScatter || kind == Kind::AllToAll || kind == Kind::Scatter;
}
TUTTI_HD constexpr bool gathers(Kind kind) {
  return kind == Kind::AllGather || kind == Kind::AllToAll || kind == Kind::Gather;
}

TUTTI_HD constexpr bool has_shards(Kind kind) { return scatters(kind) || gathers(kind); }
constexpr int input_shards(Kind kind, int ranks) { return scatters(kind) ? ranks : 1; }
constexpr int output_shards(Kind kind, int ranks) { return gathers(kind) ? ranks : 1; }

/// Whether only the root has an input, or an output.
TUTTI_HD constexpr bool from_root(Kind kind) { return kind == Kind::Broadcast || kind == Kind::Scatter; }
TUTTI_HD constexpr bool to_root(Kind kind) { return kind == Kind::Reduce || kind == Kind::Gather; }

/// How many ranks own a slice of a message that is cut among them. See two_shot.hpp.
TUTTI_HD constexpr int owners_of(Kind kind, int ranks) { return has_root(kind) ? ranks - 1 : ranks; }

/// The giver of a rooted collective of up to this size does not wait for the receivers, as under NCCL.
inline constexpr std::int64_t kEagerBytes = 128 << 10;

TUTTI_HD constexpr bool is_eager(Kind kind, std::int64_t bytes) { return has_root(kind) && bytes <= kEagerBytes; }

/// Packet and Line are the packet protocol's two formats.
enum class ProtocolKind : std::uint8_t { Packet, Line, Eager, Staged, Direct };

TUTTI_HD constexpr bool uses_packets(ProtocolKind protocol) { return protocol <= ProtocolKind::Eager; }

/// How the top clique, which may be the only one, exchanges a tile: whole with every member, or by way of the owners of
/// its slices. The kernels that serve any call know these two shapes and no others.
enum class Shape : std::uint8_t { OneShot, TwoShot, Other };

/// One collective call.
struct Call {
  const std::byte* send;
  std::byte* recv;
  Signature signature;

  std::uint64_t scalar = 0;  ///< PreMulSum's, or its address.
  float scale = 1;           ///< One over the rank count for an average.
  std::uint16_t channels = 1;
  std::uint16_t tile_rows = 1;  ///< How many rows a channel sends each peer in a round.
  bool scalar_is_address = false;
  ProtocolKind protocol = ProtocolKind::Staged;
  Shape shape = Shape::OneShot;
  std::uint8_t blocks = 1;  ///< Of the launch that it would have alone,
  std::uint8_t warps = 1;   ///< and in each of them.

  /// Where channels are warps.
  TUTTI_HD bool has_spare_warp() const { return blocks * warps > channels; }
  TUTTI_HD std::int64_t bytes() const { return static_cast<std::int64_t>(signature.bytes); }
  TUTTI_HD std::int64_t send_stride() const { return scatters(signature.kind) ? bytes() : 0; }
  TUTTI_HD std::int64_t recv_stride() const { return gathers(signature.kind) ? bytes() : 0; }

  /// How much of `recv` is a result on this rank. An in-place broadcast leaves its root's data alone.
  TUTTI_HD std::int64_t output_bytes(int rank, int ranks) const {
    const bool is_root = rank == signature.peer;
    if (to_root(signature.kind) && !is_root) return 0;
    if (signature.kind == Kind::Broadcast && is_root && send == recv) return 0;
    return gathers(signature.kind) ? bytes() * ranks : bytes();
  }

  TUTTI_HD std::uint64_t scalar_bits() const {
    if (!scalar_is_address) return scalar;
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(scalar);  // NOLINT(performance-no-int-to-ptr)
    std::uint64_t bits = 0;
    for (int i = 0; i < size_of(signature.type); ++i) bits |= std::uint64_t{bytes[i]} << 8 * i;
    return bits;
  }
};

TUTTI_HD void record(const Context& context, const Signature& call) {
  if (Warp::thread() == 0) context.log.record(call);
}

}  // namespace tutti
