// Where a call's channels run. That follows from the call alone, so a block talks only to the same block of its peers,
// however ranks group their calls. Blocks start in order, so a call ends even if each rank runs one at a time.
#pragma once
#include "backend/kernel.hpp"
#include "protocols/call.hpp"

namespace tutti {

struct ChannelSlot {
  int index;  ///< Which tiles of the call it takes. Negative for a warp that has none.
  int block;
  int warp;

  TUTTI_HD bool exists() const { return index >= 0; }

  /// Where blocks are channels, except for a spare first one, which logs.
  TUTTI_HD static ChannelSlot of_block(const Grid& grid, bool has_spare) {
    const int index = grid.block - (has_spare ? 1 : 0);
    return {index, index, grid.warp_in_block};
  }

  /// For protocols whose channels are warps. If the call has a warp to spare it is the first, which logs.
  TUTTI_HD static ChannelSlot of_warp(const Call& call, int block, int warp) {
    constexpr unsigned kHand = 4;  // Neighbouring channels share cache lines.
    int index = block * call.warps + warp - (call.has_spare_warp() ? 1 : 0);
    // A message's last lap may need only the first few channels. If all warps are channels, those are dealt out to all
    // blocks.
    if (call.channels == call.blocks * kMaxWarpsPerBlock)
      index = static_cast<int>((warp / kHand * call.blocks + block) * kHand + warp % kHand);
    return {block < call.blocks && warp < call.warps && index < call.channels ? index : -1, block, warp};
  }
};

/// Lets the next kernel on the stream start early, once every block has heard from the same block of every peer.
///
/// From then on this call needs no further room on any GPU. Any sooner, and a kernel that starts early could fill this
/// GPU while it waits, and keep out another communicator's kernel for which the peers are waiting.
class PdlTrigger {
 public:
  /// One that never does.
  constexpr PdlTrigger() = default;

  /// Every warp makes one, after the call has been logged. One warp speaks for each block.
  TUTTI_HD PdlTrigger(const Grid& grid, bool allowed, bool logger_has_no_channel)
      : follows_logger_(grid.block == 0 && logger_has_no_channel),
        speaks_(allowed && grid.warp_in_block == (follows_logger_ ? 1 : 0)) {
#if __CUDA_ARCH__ >= 900
    // The next kernel logs as soon as it starts, and its entry must come after this one's.
    if (allowed && follows_logger_ && grid.warp_in_block == 0) asm volatile("bar.arrive 1, 64;" ::: "memory");
#endif
  }

  TUTTI_HD void heard_from_all() {
    if (!speaks_) return;
    speaks_ = false;
#if __CUDA_ARCH__ >= 900
    if (follows_logger_) asm volatile("bar.sync 1, 64;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
  }

 private:
  bool follows_logger_ = false;
  bool speaks_ = false;
};

}  // namespace tutti
