// The size of a launch.
#pragma once
#include "backend/launcher.hpp"

namespace tutti {

struct Blocks {
  int count = 1;
  int warps = 1;        ///< In each.
  int overlapping = 0;  ///< A launch of more blocks than this keeps apart from those before and after it.

  bool may_overlap() const { return count <= overlapping; }
  int all_warps() const { return count * warps; }
  /// A cap of zero is none.
  Blocks capped(int cap) const { return {cap > 0 ? lesser(count, cap) : count, warps, overlapping}; }

  /// The kernel must call Grid::pdl_wait before it touches what an earlier one could write.
  void launch(Launcher& launcher, Kernel kernel, const void* arguments) const {
    launcher.launch({kernel, count, warps, arguments, may_overlap()});
  }
};

/// More blocks take longer to launch, and more warps on one multiprocessor take longer to run.
inline constexpr int kWarpsBeforeNextBlock = 4;

/// A launch within `limit` that has a warp for each of `channels`, and a spare one to log the call if there is room.
inline Blocks spread_warps(int channels, Blocks limit) {
  // Overlapping saves more than fuller blocks cost.
  if (channels <= limit.overlapping * limit.warps) limit.count = lesser(limit.count, limit.overlapping);
  const int count = lesser(divide_up(channels, lesser(kWarpsBeforeNextBlock, limit.warps)), limit.count);
  return {count, lesser(divide_up(channels + 1, count), limit.warps), limit.overlapping};
}

/// A launch within `limit` that has a block for each of `channels`, and a spare one to log the call if there is room.
inline Blocks spread_blocks(int channels, Blocks limit) {
  const bool has_spare = limit.warps > 1 && channels < limit.count;
  return {has_spare ? channels + 1 : channels, limit.warps, limit.overlapping};
}

}  // namespace tutti
