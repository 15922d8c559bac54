// The rings that a rank may come to have with other hosts. Only their semaphores and cursors exist from init.
#pragma once
#include "protocols/ring.hpp"

namespace tutti {

enum class RingSet : std::uint8_t {
  Sends,
  /// Across levels some collectives go by pairs. They have rings of their own, since two ranks may make a collective
  /// and a send in different orders.
  Collectives,
  /// For a pair's large messages, whatever the communicator's size. Both ends must pick the same ring for a message,
  /// in a graph too, so only its size may decide.
  Bulk,
};
inline constexpr int kRingSets = 3;

/// All ranks get the same answers.
class NetworkRingPlan {
 public:
  /// Whatever went before, a message of this size fits in a bulk ring.
  static constexpr std::int64_t kBulkBytes = 4 << 20;
  static constexpr int kMostBulkRings = 4;

  NetworkRingPlan() = default;
  explicit NetworkRingPlan(int peers);

  int count(RingSet set) const { return set == RingSet::Bulk ? lesser(peers_, kMostBulkRings) : peers_; }
  RingShape shape(RingSet set) const { return set == RingSet::Bulk ? kBulkShape : shape_; }
  bool is_bulk(std::int64_t message_bytes) const;

  /// Channels are numbered through all rings of all sets.
  std::size_t first_channel(RingSet set, int ring) const;
  std::size_t channels() const { return first_channel(RingSet::Bulk, count(RingSet::Bulk)); }

 private:
  static constexpr int kPieceRows = 128;
  /// Credit comes back a piece at a time, so one piece of each channel may seem to be taken when it is not.
  static constexpr RingShape kBulkShape{
      static_cast<std::uint16_t>(divide_up(kBulkBytes, (RingShape::kPieces - 1) * kPieceRows * kRowBytes)), kPieceRows};

  int peers_ = 0;
  RingShape shape_;
};

}  // namespace tutti
