#include "protocols/resources/ring_plan.hpp"

#include <algorithm>
#include <bit>

namespace tutti {
namespace {

/// For the inboxes of one set, if the rank talks to every peer.
constexpr std::size_t kBudget = 16 << 20;
constexpr std::size_t kSmallestRing = 32 << 10;
constexpr int kMostChannels = 8;
/// A smaller message gains too little to take one of the few bulk rings.
constexpr std::size_t kSmallestBulkMessage = 256 << 10;

}  // namespace

NetworkRingPlan::NetworkRingPlan(int peers) : peers_(peers) {
  const std::size_t full_channel = RingShape{1, kPieceRows}.box_bytes();
  const std::size_t bytes = std::clamp(std::bit_floor(kBudget / peers), kSmallestRing, kMostChannels * full_channel);
  const std::size_t channels = std::max<std::size_t>(bytes / full_channel, 1);
  shape_ = {static_cast<std::uint16_t>(channels),
            static_cast<std::uint16_t>(bytes / channels / RingShape{}.box_bytes())};
}

bool NetworkRingPlan::is_bulk(std::int64_t message_bytes) const {
  const std::size_t sure_to_fit = shape_.box_bytes() / RingShape::kPieces * (RingShape::kPieces - 1);
  return static_cast<std::size_t>(message_bytes) > std::max(sure_to_fit, kSmallestBulkMessage);
}

std::size_t NetworkRingPlan::first_channel(RingSet set, int ring) const {
  return static_cast<std::size_t>(set) * peers_ * shape_.channels +
         static_cast<std::size_t>(ring) * shape(set).channels;
}

}  // namespace tutti
