#include "protocols/resources/multitree_layout.hpp"

namespace tutti {

MultiTreeLayout::MultiTreeLayout(const Hierarchy& hierarchy, int channels) : channels_(channels), levels_(1) {
  const int top = hierarchy.levels() - 1;
  bytes_ = channels * MultiTreeMesh::carry_buffers(top) * MultiTreeMesh::kTileBytes;
  for (int level = 1, share = channels * MultiTreeMesh::kTileBytes; level <= top; ++level) {
    share = slice_length(share, hierarchy.owners(level), kSliceUnit);
    levels_.push_back({bytes_, share});
    bytes_ += round_up((hierarchy.widest(level) - 1) * MultiTreeMesh::lag(top) * share, kRowBytes);
  }
}

void MultiTreeLayout::describe(HierarchyView& view) const {
  view.trees.channels = channels_;
  for (int level = 1; exists() && level < view.levels; ++level) {
    view.level[level].tree_inboxes = levels_[level].offset;
    view.level[level].tree_slice_bytes = levels_[level].slice_bytes;
  }
}

}  // namespace tutti
