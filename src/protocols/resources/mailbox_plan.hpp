// A mailbox is a ring from one member of a clique to another, in which eager calls wait for a late receiver. They
// cannot use the rings of sends and receives, since a peer may take those in another order.
#pragma once
#include <vector>

#include "protocols/resources/hierarchy.hpp"
#include "protocols/ring.hpp"

namespace tutti {

/// All ranks get the same answers. Mailboxes lie by level, then by other member.
class MailboxPlan {
 public:
  static constexpr int kMostChannels = 8;
  static constexpr int kMostMailboxes = HierarchyView::kMaxLevels * kMaxPeers;
  static constexpr int kSemaphores = kMostMailboxes * kMostChannels * RingShape::kSemaphoresPerChannel;

  explicit MailboxPlan(const Hierarchy& hierarchy);

  RingShape shape(int level) const { return levels_[level].shape; }
  std::size_t offset(int level, int other) const;
  std::size_t bytes() const { return offset(static_cast<int>(levels_.size()), 0); }

  static int number(int level, int other) { return level * kMaxPeers + other; }
  static int first_semaphore(int level, int other) {
    return number(level, other) * kMostChannels * RingShape::kSemaphoresPerChannel;
  }

  /// Spreads a message evenly over the channels, unless it is small.
  int piece_bytes(std::int64_t message_bytes) const;

  /// Room in a rank's own memory for the parts that it combines or passes on: one for each member at each level.
  std::size_t part_offset(int level, int member) const;
  std::size_t parts_bytes() const { return part_offset(static_cast<int>(levels_.size()), 0); }

 private:
  struct Level {
    int widest;
    RingShape shape;
  };

  int channels_;
  std::vector<Level> levels_;
};

}  // namespace tutti
