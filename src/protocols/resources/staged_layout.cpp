#include "protocols/resources/staged_layout.hpp"

#include <algorithm>

namespace tutti {
namespace {

/// For level 0's inboxes and the carry buffers.
constexpr std::size_t kStagedBudget = 24 << 20;
constexpr int kLargestGpuSlot = 512 << 10;
constexpr int kLargestCpuSlot = 64 << 10;  // Small enough to stay in a core's cache.

constexpr int kMostChannelsWithLevels = 16;
/// On more than 8 hosts, trees take all calls of more tiles than this. It keeps a rank within 128 MiB on up to 512.
constexpr int kMostDeepChannels = 2;
/// Each tile costs a block tens of microseconds, but network boxes are locked in memory, which takes time too.
constexpr int kLargestCarry = 256 << 10;
/// A network message has a fixed cost, so a small call takes fewer owners rather than slices smaller than this.
constexpr int kLeastNetworkSlice = 4 << 10;
/// Above this, a top clique of more than two saves more in bytes by taking two shots than one shot saves in time.
constexpr int kLargestOneShot = 16 << 10;

}  // namespace

StagedLayout::StagedLayout(const Hierarchy& hierarchy, int hosts, Blocks limit, bool leaves_large_calls_to_trees)
    : channels_(hierarchy.levels() == 1 ? limit.count : std::min(limit.count, kMostChannelsWithLevels)),
      upper_channels_(leaves_large_calls_to_trees && hierarchy.levels() > 2 ? std::min(channels_, kMostDeepChannels)
                                                                            : channels_),
      least_slice_bytes_(hosts > 1 ? kLeastNetworkSlice : kSliceUnit) {
  for (int level = 0; level < hierarchy.levels(); ++level)
    levels_.push_back({hierarchy.owners(level), hierarchy.widest(level)});

  const int carries = top() > 0 ? HierarchyView::carry_buffers(top()) : 0;
  const int slots = channels_ * (StagedMesh::kBuffers * (hierarchy.widest(0) - 1) + carries);
  const int largest = top() > 0 ? kLargestCarry : limit.warps > 1 ? kLargestGpuSlot : kLargestCpuSlot;
  const int unit = kRowBytes * (top() > 0 ? kMaxWarpsPerBlock : 1);  // Keeps all warps busy to the end of a phase.
  levels_[0].slot_bytes = std::min<int>(kStagedBudget / std::max(slots, 1), largest) / unit * unit;
  size_upper_slots();
}

void StagedLayout::size_upper_slots() {
  for (int level = 1, share = slot_bytes(0); level <= top(); ++level) {
    const int slice = slice_length(share, levels_[level].owners, least_slice_bytes_);
    const int whole = level < top() ? 0 : levels_[level].widest == 2 ? share : kLargestOneShot;
    levels_[level].slot_bytes = round_up(std::max({slice, whole, 2 * least_slice_bytes_}), kRowBytes);
    share = levels_[level].slot_bytes;
  }
}

int StagedLayout::most_carried(Shape top_shape) const {
  std::int64_t most = slot_bytes(top());
  for (int level = 1; level < top(); ++level) most *= levels_[level].owners;
  const int bytes =
      top_shape == Shape::OneShot ? static_cast<int>(std::min<std::int64_t>(most, slot_bytes(0))) : slot_bytes(0);
  // Slices that were rounded up would load the first owners' adapters more than the others'.
  return bytes - bytes % (kSliceUnit * levels_[1].owners);
}

std::size_t StagedLayout::box_offset(int level, int other) const {
  std::size_t offset = other == 0 ? 0 : other * box_bytes(level);
  for (int below = 0; below < level; ++below) offset += (levels_[below].widest - 1) * box_bytes(below);
  return offset;
}

std::size_t StagedLayout::carry_bytes() const {
  return top() == 0 ? 0 : std::size_t{1} * upper_channels_ * HierarchyView::carry_buffers(top()) * slot_bytes(0);
}

}  // namespace tutti
