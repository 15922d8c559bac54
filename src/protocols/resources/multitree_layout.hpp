// Sizes the multitree protocol's carry buffers and inboxes. All ranks get the same answers.
#pragma once
#include <vector>

#include "protocols/resources/hierarchy.hpp"

namespace tutti {

class MultiTreeLayout {
 public:
  /// Of a communicator that does without the protocol.
  MultiTreeLayout() = default;
  MultiTreeLayout(const Hierarchy& hierarchy, int most_channels);

  bool exists() const { return bytes_ > 0; }
  int channels() const { return channels_; }
  int tile_bytes() const { return tile_bytes_; }
  /// The carry buffers come first, and then each level's inboxes.
  std::size_t bytes() const { return bytes_; }
  /// Fills in all but the addresses.
  void describe(HierarchyView& view) const;

 private:
  struct Inboxes {
    int offset = 0;
    int slice_bytes = 0;
  };

  int channels_ = 0;
  int tile_bytes_ = 0;
  int bytes_ = 0;
  std::vector<Inboxes> levels_;
};

}  // namespace tutti
