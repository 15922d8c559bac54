// The direct protocol: each block is a channel. Between an opening and a closing barrier, the members of a clique read
// and write each other's registered windows.
#pragma once
#include "protocols/protocol.hpp"

namespace tutti {

/// Where a call's buffers lie on every member of a clique.
struct Placement {
  const std::byte* inputs[kMaxPeers];  ///< Each member's send buffer, for a reduction.
  std::byte* outputs[kMaxPeers];       ///< Each member's receive buffer, for a copy or an all-reduce.
  std::int64_t address_bits;           ///< All of those addresses or-ed together, to tell how they are aligned.
  std::uint32_t digest;                ///< Of the windows and offsets, which all members must share.
  const std::byte* all_inputs;         ///< The multicast address of `inputs`, if they have one.
  std::byte* all_outputs;
};

struct DirectMesh {
  /// A channel's semaphores for one peer: opening, closing, and parts delivered.
  static constexpr int kWordsPerPair = 4;
  /// The opening signal carries the placement's digest below the round number.
  static constexpr int kPlacementBits = 20;

  std::uint64_t* semaphores[kMaxPeers];  ///< Each member's: [channel][sender]. Peers write them.
  std::uint64_t* rounds;                 ///< One a channel.
  int ranks[kMaxPeers];                  ///< Each member's, in the communicator.
  Clique clique;
  Placement placement;  ///< Of the present call.
};

/// A call is one round.
template <class Size>
class DirectProtocol {
 public:
  using Mesh = DirectMesh;
  using Batch = tutti::Batch<Size::kWidth>;
  static constexpr bool kChannelsAreWarps = false;

  TUTTI_HD static ChannelState load_state(const Context& context, const Mesh& mesh, ChannelSlot slot) {
    return {mesh.rounds[slot.index], Block::all(context.is_healthy())};
  }

  TUTTI_HD DirectProtocol(const Context& context, const Mesh& mesh, ChannelSlot slot, ChannelState state,
                          PdlTrigger trigger = {})
      : context_(context),
        mesh_(mesh),
        slot_(slot),
        round_(state.rounds + 1),
        healthy_(state.healthy),
        trigger_(trigger) {}

  TUTTI_HD void save_state() const {
    if (Block::thread() == 0) mesh_.rounds[slot_.index] = round_;
  }

  TUTTI_HD Clique clique() const { return Size::of(mesh_.clique); }
  TUTTI_HD const Placement& placement() const { return mesh_.placement; }

  /// This warp among those of all the call's channels.
  TUTTI_HD WarpGroup warp_group(const Call& call) const {
    return {slot_.index * Block::warps() + slot_.warp, call.channels * Block::warps()};
  }

  /// A peer that has arrived has finished its earlier kernels, whose ends have published its buffers. So the signal
  /// needs no fence of its own.
  TUTTI_HD bool open() {
    if (!healthy_) return false;
    const std::uint64_t greeting = after_round(placement().digest);
    each_peer([&](int peer) {
#ifdef __CUDA_ARCH__
      store_relaxed(semaphore(peer, self()), greeting);
#else
      store_release(semaphore(peer, self()), greeting);
#endif
    });
    // Among three or more, one peer may have withdrawn while this block waited for another.
    for (int looks = clique().ranks > 2 ? 2 : 1; looks > 0; --looks)
      if (!await_greetings()) return withdraw();
    trigger_.heard_from_all();
    return true;
  }

  /// Also for a channel that has waited long since it opened, to learn that no peer has withdrawn meanwhile.
  TUTTI_HD bool await_greetings() const { return await(0, after_round(placement().digest), Mesh::kPlacementBits); }

  /// Afterwards all writes to this rank have landed, and no peer is still reading its input.
  TUTTI_HD bool close() const {
    Block::sync();
    each_peer([&](int peer) { store_release(semaphore(peer, self()) + 1, round_); });
    return await(1, round_, 0) || withdraw();
  }

  /// For a channel that gives up: takes both signals back, and returns false. Otherwise a late peer would write to a
  /// buffer that our caller has gone on to use, or would read our poison and complete. The second store's fence puts
  /// the first before the poison.
  TUTTI_HD bool withdraw() const {
    each_peer([&](int peer) {
      store_release(semaphore(peer, self()) + 1, 0);
      store_release(semaphore(peer, self()), 0);
    });
    Block::sync();
    return false;
  }

  /// Between the barriers, a member may tell the others that it has written parts 1 to `part` of something.
  TUTTI_HD void announce_part(int part) const {
    Block::sync();
    each_peer([&](int peer) { store_release(semaphore(peer, self()) + 2, after_round(part)); });
  }

  TUTTI_HD bool await_part(int sender, int part) const {
    bool heard = true;
    if (Block::thread() == 0)
      for (SpinWait spin; heard && load_acquire(semaphore(self(), sender) + 2) < after_round(part);)
        heard = spin.keep_waiting(context_.watch, mesh_.ranks[sender]);
    return Block::all(heard);
  }

 private:
  TUTTI_HD int self() const { return mesh_.clique.rank; }
  TUTTI_HD std::uint64_t after_round(std::uint32_t low_bits) const { return round_ << Mesh::kPlacementBits | low_bits; }

  TUTTI_HD std::uint64_t* semaphore(int owner, int sender) const {
    return mesh_.semaphores[owner] + (slot_.index * kMaxPeers + sender) * Mesh::kWordsPerPair;
  }

  template <class Visit>
  TUTTI_HD void each_peer(const Visit& visit) const {
    for (int peer = Block::thread(); peer < clique().ranks; peer += Block::threads())
      if (peer != self()) visit(peer);
  }

  /// No peer can pass a barrier without this rank, so a semaphore never runs ahead of `expected`.
  TUTTI_HD bool await(int which, std::uint64_t expected, int placement_bits) const {
    const AbortHandle& watch = context_.watch;
    bool heard = true;
    each_peer([&](int peer) {
      SpinWait spin;
      for (std::uint64_t seen; heard && (seen = load_acquire(semaphore(self(), peer) + which)) != expected;) {
        if (!spin.should_check_abort()) continue;
        if ((seen ^ expected) >> placement_bits == 0)
          watch.report_disagreement_with(mesh_.ranks[peer]);
        else
          watch.report_waiting_for(mesh_.ranks[peer]);
        heard = !watch.stopped();
      }
    });
    return Block::all(heard);
  }

  const Context& context_;
  const Mesh& mesh_;
  ChannelSlot slot_;
  std::uint64_t round_;
  bool healthy_;
  PdlTrigger trigger_;
};

}  // namespace tutti
