#include "protocols/resources/multitree_layout.hpp"

namespace tutti {
namespace {

/// Each level cuts a tile further. With these, messages average at least 100 KB on up to 512 hosts.
int tile_bytes_for(const Hierarchy& hierarchy) { return (hierarchy.levels() > 3 ? 212 : 192) << 10; }

/// A channel that two owners share takes twice the messages. So up to an eighth are given up, for larger tiles, if that
/// leaves each owner of level 1 whole ones.
int channels_for(const Hierarchy& hierarchy, int most) {
  const int over = most % hierarchy.owners(1);
  return over <= most / 8 ? most - over : most;
}

}  // namespace

MultiTreeLayout::MultiTreeLayout(const Hierarchy& hierarchy, int most_channels)
    : channels_(channels_for(hierarchy, most_channels)),
      tile_bytes_(tile_bytes_for(hierarchy) * most_channels / channels_ / kRowBytes * kRowBytes),
      levels_(1) {
  const int top = hierarchy.levels() - 1;
  bytes_ = channels_ * MultiTreeMesh::carry_buffers(top) * tile_bytes_;
  for (int level = 1, share = channels_ * tile_bytes_; level <= top; ++level) {
    share = slice_length(share, hierarchy.owners(level), kSliceUnit);
    levels_.push_back({bytes_, share});
    bytes_ += round_up((hierarchy.widest(level) - 1) * MultiTreeMesh::lag(top) * share, kRowBytes);
  }
}

void MultiTreeLayout::describe(HierarchyView& view) const {
  view.trees.channels = channels_;
  view.trees.tile_bytes = tile_bytes_;
  for (int level = 1; exists() && level < view.levels; ++level) {
    view.level[level].tree_inboxes = levels_[level].offset;
    view.level[level].tree_slice_bytes = levels_[level].slice_bytes;
  }
}

}  // namespace tutti
