// The multicast protocol: each block is a channel, with a slot on every member that one multicast address stands for.
// Rounds and semaphores are the staged protocol's, and so is the reason why four buffers suffice.
#pragma once
#include "protocols/staged.hpp"
#include "transport/memory/multimem.hpp"

namespace tutti {

/// Its `slot_bytes` are this protocol's, and its connectors' boxes are not used.
struct MulticastMesh : StagedMesh {
  static constexpr int kMostInboxBytes = 32 << 20;
  static constexpr int kLargestSlot = 512 << 10;

  /// A slot holds a tile's slices for all members.
  static constexpr int slot_bytes_for(int channels) {
    constexpr int kUnit = kMaxPeers * kRowBytes;
    return lesser(kMostInboxBytes / kBuffers / channels, kLargestSlot) / kUnit * kUnit;
  }
  static constexpr int inbox_bytes(int channels) { return kBuffers * channels * slot_bytes_for(channels); }

  std::byte* own;  ///< [channel][buffer][slot_bytes]
  std::byte* all;  ///< The multicast address of that.
};

/// After the whole block has synchronised with a peer, or with an earlier kernel. See Multimem::fence.
TUTTI_HD void fence_aliases_in_block() {
  if (Block::thread() == 0) Multimem::fence();
  Block::sync();
}

class MulticastProtocol : public StagedProtocol<UpTo<kMaxPeers>> {
 public:
  using Mesh = MulticastMesh;

  TUTTI_HD MulticastProtocol(const Context& context, const Mesh& mesh, ChannelSlot slot, ChannelState state,
                             PdlTrigger trigger = {})
      : StagedProtocol(context, mesh, slot, state, trigger), mesh_(mesh) {}

  /// Before the first round. Refuses after a fault.
  TUTTI_HD bool start() const {
    if (is_healthy()) fence_aliases_in_block();
    return is_healthy();
  }

  TUTTI_HD std::byte* own_slot(std::uint64_t number) const { return mesh_.own + mesh_.slot(channel(), number); }
  TUTTI_HD std::byte* all_slots(std::uint64_t number) const { return mesh_.all + mesh_.slot(channel(), number); }

  TUTTI_HD void publish(std::uint64_t number) const { StagedProtocol::publish(round(number)); }

  /// A member may have withdrawn while this block waited for another, so it looks twice.
  TUTTI_HD bool await(std::uint64_t number) {
    for (int look = 0; look < 2; ++look)
      if (!StagedProtocol::await(round(number))) return false;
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
  const Mesh& mesh_;
};

}  // namespace tutti
