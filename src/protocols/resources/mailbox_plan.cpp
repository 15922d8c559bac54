#include "protocols/resources/mailbox_plan.hpp"

#include <algorithm>
#include <bit>

namespace tutti {
namespace {

/// Credit comes back a piece at a time, so this many of a ring's pieces are sure to be free once it has been read.
constexpr int kFreePieces = RingShape::kPieces - 1;
/// A warp reads host memory at only 2 GB/s, but across a network each channel's piece is a message.
constexpr int kChannelsWithLevels = 4;
/// Pieces are never cut smaller than those of a message of this size.
constexpr std::int64_t kSmallestSpread = 32 << 10;
/// Keeps a mailbox within 1 MiB. In a deeper and uneven hierarchy, a relay may have to wait for a late root.
constexpr unsigned kMostGrowth = 2;

}  // namespace

MailboxPlan::MailboxPlan(const Hierarchy& hierarchy)
    : channels_(hierarchy.levels() > 1 ? kChannelsWithLevels : kMostChannels), levels_(hierarchy.levels()) {
  const int piece_rows = kEagerBytes / channels_ / kRowBytes;
  for (int level = hierarchy.levels() - 1, parts_above = 0; level >= 0; --level) {
    const int widest = hierarchy.widest(level), relayed = hierarchy.owners(level) < widest ? parts_above : 0;
    const unsigned growth = std::min(std::bit_ceil<unsigned>(divide_up(1 + relayed, kFreePieces)), kMostGrowth);
    levels_[level] = {widest, {static_cast<std::uint16_t>(channels_), static_cast<std::uint16_t>(piece_rows * growth)}};
    parts_above += widest - 1;
  }
}

std::size_t MailboxPlan::offset(int level, int other) const {
  std::size_t offset = other == 0 ? 0 : other * shape(level).box_bytes();
  for (int below = 0; below < level; ++below) offset += (levels_[below].widest - 1) * shape(below).box_bytes();
  return offset;
}

int MailboxPlan::piece_bytes(std::int64_t message_bytes) const {
  const std::int64_t spread = std::clamp<std::int64_t>(message_bytes, kSmallestSpread, kEagerBytes);
  return static_cast<int>(round_up(divide_up(spread, channels_), kRowBytes));
}

std::size_t MailboxPlan::part_offset(int level, int member) const {
  for (int below = 0; below < level; ++below) member += levels_[below].widest;
  return member * kEagerBytes;
}

}  // namespace tutti
