// Sizes the staged protocol's inboxes at every level. All ranks get the same answers.
#pragma once
#include <vector>

#include "protocols/resources/blocks.hpp"
#include "protocols/resources/hierarchy.hpp"

namespace tutti {

class StagedLayout {
 public:
  /// With `leaves_large_calls_to_trees`, fewer channels may have boxes above level 0.
  StagedLayout(const Hierarchy& hierarchy, int hosts, Blocks limit, bool leaves_large_calls_to_trees);

  int levels() const { return static_cast<int>(levels_.size()); }
  int channels() const { return channels_; }
  /// The first so many have boxes above level 0.
  int upper_channels() const { return upper_channels_; }
  /// The largest message at `level`. At level 0 that is also the most that an owner carries up.
  int slot_bytes(int level) const { return levels_[level].slot_bytes; }
  /// See slice_length.
  int least_slice_bytes() const { return least_slice_bytes_; }
  /// The most that an owner may carry up, so that it fits at every level. See Shape for `top_shape`.
  int most_carried(Shape top_shape) const;

  /// What a rank keeps for one member of its clique.
  std::size_t box_bytes(int level) const {
    return std::size_t{StagedMesh::kBuffers} * (level == 0 ? channels_ : upper_channels_) * slot_bytes(level);
  }
  /// Boxes lie by level, then by other member.
  std::size_t box_offset(int level, int other) const;
  std::size_t inbox_bytes() const { return box_offset(levels(), 0); }
  /// See HierarchyView::carries.
  std::size_t carry_bytes() const;

 private:
  struct LevelSlots {
    int owners;
    int widest;
    int slot_bytes = 0;
  };

  int top() const { return levels() - 1; }
  void size_upper_slots();

  int channels_;
  int upper_channels_;
  int least_slice_bytes_;
  std::vector<LevelSlots> levels_;
};

}  // namespace tutti
