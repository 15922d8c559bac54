// The multicast protocol: each block is a channel, with a slot on every member that one multicast address stands for.
// Rounds and semaphores are the staged protocol's, and so is the reason why four buffers suffice.
#pragma once
#include "protocols/staged.hpp"
#include "transport/memory/multimem.hpp"

namespace tutti {

struct MulticastMesh {
  static constexpr int kMostInboxBytes = 32 << 20;
  static constexpr int kLargestSlot = 512 << 10;

  /// A slot holds a tile's slices for all members.
  static constexpr int slot_bytes_for(int channels) {
    constexpr int kUnit = kMaxPeers * kRowBytes;
    return lesser(kMostInboxBytes / StagedMesh::kBuffers / channels, kLargestSlot) / kUnit * kUnit;
  }
  static constexpr int inbox_bytes(int channels) { return StagedMesh::kBuffers * channels * slot_bytes_for(channels); }

  StagedMesh staged;  ///< With this protocol's `slot_bytes`. Its boxes are not used.
  std::byte* own;     ///< [channel][buffer][slot_bytes]
  std::byte* all;     ///< The multicast address of that.
};

/// After the whole block has synchronised with a peer, or with an earlier kernel. See Multimem::fence.
TUTTI_HD void fence_aliases_in_block() {
  if (Block::thread() == 0) Multimem::fence();
  Block::sync();
}

class MulticastProtocol {
 public:
  using Mesh = MulticastMesh;
  static constexpr bool kOverlaps = true;
  static constexpr bool kChannelsAreWarps = false;

  TUTTI_HD static ChannelState load_state(const Context& context, const Mesh& mesh, ChannelSlot slot) {
    return Staged::load_state(context, mesh.staged, slot);
  }

  TUTTI_HD MulticastProtocol(const Context& context, const Mesh& mesh, ChannelSlot slot, ChannelState state,
                             PdlTrigger trigger = {})
      : staged_(context, mesh.staged, slot, state, trigger), mesh_(mesh), healthy_(state.healthy) {}

  TUTTI_HD void save_state() const { staged_.save_state(); }
  TUTTI_HD int channel() const { return staged_.channel(); }
  TUTTI_HD Clique clique() const { return staged_.clique(); }
  TUTTI_HD std::uint64_t rounds() const { return staged_.rounds(); }
  TUTTI_HD void open_round() { staged_.open_round(); }

  /// Before the first round. Refuses after a fault.
  TUTTI_HD bool start() const {
    if (healthy_) fence_aliases_in_block();
    return healthy_;
  }

  TUTTI_HD std::byte* own_slot(std::uint64_t round) const { return mesh_.own + mesh_.staged.slot(channel(), round); }
  TUTTI_HD std::byte* all_slots(std::uint64_t round) const { return mesh_.all + mesh_.staged.slot(channel(), round); }

  TUTTI_HD void publish(std::uint64_t round) const { staged_.publish(staged_.round(round)); }

  TUTTI_HD bool await(std::uint64_t round) {
    if (!staged_.await(staged_.round(round))) return false;
    fence_aliases_in_block();
    return true;
  }

  /// A round with no data. A member that ends unbinds its inbox, so no other may touch the multicast address before it
  /// has heard from all in this call, nor after any could have ended it.
  TUTTI_HD bool barrier() {
    open_round();
    publish(rounds());
    return await(rounds());
  }

  /// For a channel that gives up: takes its signals back, so that a late member waits for the fault. Returns false.
  TUTTI_HD bool withdraw() const {
    publish(0);
    return false;
  }

 private:
  using Staged = StagedProtocol<UpTo<kMaxPeers>>;

  Staged staged_;
  const Mesh& mesh_;
  bool healthy_;
};

}  // namespace tutti
