// The direct protocol: ranks read and write each other's registered windows between two semaphore rounds.
#pragma once
#include "protocols/call.hpp"

namespace tutti {

struct DirectMesh {
  /// A channel's semaphores for one peer: opening, closing, and parts delivered.
  static constexpr int kWordsPerPair = 4;
  /// The opening signal carries the placement's digest below the round number.
  static constexpr int kPlacementBits = 20;

  std::uint64_t* semaphores[kMaxPeers];  ///< Each rank's: [channel][sender]. Peers write them.
  std::uint64_t* rounds;                 ///< One a channel, in device memory.
};

/// Where a call's buffers lie on every rank.
struct Placement {
  const std::byte* inputs[kMaxPeers];  ///< Each rank's send buffer, for a reduction.
  std::byte* outputs[kMaxPeers];       ///< Each rank's receive buffer, for a copy or an all-reduce.
  std::int64_t skew;                   ///< All of those addresses or-ed together, to tell how they are aligned.
  std::uint32_t digest;                ///< Of the windows and offsets, which all ranks must share.
};

struct DirectArguments {
  Context context;
  bool trigger;
  Call call;
  DirectMesh mesh;
  Placement placement;
};

/// A channel's two meetings with the same channel of every peer.
class DirectRound {
 public:
  TUTTI_HD DirectRound(const DirectArguments& arguments, int channel)
      : arguments_(arguments), channel_(channel), round_(arguments.mesh.rounds[channel] + 1) {}

  /// A peer that has arrived has finished its earlier kernels, whose ends have published its buffers. So the signal
  /// needs no fence of its own.
  TUTTI_HD bool open() const {
    if (!Block::all(load_relaxed(context().broken) == 0)) return false;
    const std::uint64_t greeting = after_round(arguments_.placement.digest);
    each_peer([&](int peer) {
#ifdef __CUDA_ARCH__
      store_relaxed(semaphore(peer, context().rank), greeting);
#else
      store_release(semaphore(peer, context().rank), greeting);
#endif
    });
    if (await(0, greeting, DirectMesh::kPlacementBits)) return true;
    // Take the greeting back, or a late peer would write to a buffer that our caller has gone on to use.
    each_peer([&](int peer) { store_release(semaphore(peer, context().rank), 0); });
    return false;
  }

  /// Afterwards all writes to this rank have landed, and no peer is still reading its input.
  TUTTI_HD bool close() const {
    Block::sync();
    each_peer([&](int peer) { store_release(semaphore(peer, context().rank) + 1, round_); });
    if (Block::thread() == 0) arguments_.mesh.rounds[channel_] = round_;
    return await(1, round_, 0);
  }

  /// Between the meetings, a rank may tell the others that it has written parts 1 to `part` of something.
  TUTTI_HD void announce_part(int part) const {
    Block::sync();
    each_peer([&](int peer) { store_release(semaphore(peer, context().rank) + 2, after_round(part)); });
  }

  TUTTI_HD bool await_part(int sender, int part) const {
    bool heard = true;
    if (Block::thread() == 0)
      for (SpinWait spin; heard && load_acquire(semaphore(context().rank, sender) + 2) < after_round(part);)
        heard = spin.keep_waiting(context().watch, sender);
    return Block::all(heard);
  }

 private:
  TUTTI_HD std::uint64_t after_round(std::uint32_t low_bits) const {
    return round_ << DirectMesh::kPlacementBits | low_bits;
  }

  TUTTI_HD const Context& context() const { return arguments_.context; }

  TUTTI_HD std::uint64_t* semaphore(int owner, int sender) const {
    return arguments_.mesh.semaphores[owner] + (channel_ * kMaxPeers + sender) * DirectMesh::kWordsPerPair;
  }

  template <class Visit>
  TUTTI_HD void each_peer(const Visit& visit) const {
    for (int peer = Block::thread(); peer < context().ranks; peer += Block::threads())
      if (peer != context().rank) visit(peer);
  }

  /// No peer can pass a meeting without this rank, so a semaphore never runs ahead of `expected`.
  TUTTI_HD bool await(int which, std::uint64_t expected, int placement_bits) const {
    const AbortHandle& watch = context().watch;
    bool heard = true;
    each_peer([&](int peer) {
      SpinWait spin;
      for (std::uint64_t seen; heard && (seen = load_acquire(semaphore(context().rank, peer) + which)) != expected;) {
        if (!spin.should_check_abort()) continue;
        if ((seen ^ expected) >> placement_bits == 0)
          watch.report_disagreement_with(peer);
        else
          watch.report_waiting_for(peer);
        heard = !watch.stopped();
      }
    });
    return Block::all(heard);
  }

  const DirectArguments& arguments_;
  int channel_;
  std::uint64_t round_;
};

}  // namespace tutti
