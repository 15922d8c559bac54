// Which of two ranks' rails carry a connection between them.
#pragma once
#include <bitset>
#include <cstdint>

#include "transport/net/adapters.hpp"

namespace tutti {

/// A rank's rails: first those that it stripes over, then perhaps a spare.
struct RailStates {
  std::uint16_t primaries = 0;  ///< How many.
  std::uint16_t usable = 0;     ///< A bit for each rail.

  bool has(std::size_t rail) const { return (usable >> rail & 1) != 0; }
};

/// A set of pairs of a sender's rail and a receiver's. Trivially copyable.
struct RailPairs {
  std::uint32_t bits = 0;

  bool empty() const { return bits == 0; }
  bool has(std::size_t from, std::size_t to) const { return (bits >> (from * kMaxRails + to) & 1) != 0; }
  void add(std::size_t from, std::size_t to) { bits |= 1U << (from * kMaxRails + to); }
  /// The receiver's rail that goes with the sender's.
  std::optional<std::size_t> partner_of(std::size_t from) const;
  bool operator==(const RailPairs&) const = default;
};

/// All pairs of primaries with the same number, which is what a rail-only fabric connects. If none is left, any one
/// pair. Empty if all are unusable or among `suspects`.
RailPairs choose_pairs(RailStates from, RailStates to, RailPairs suspects);

/// For comparing paths, where both ranks have at least `primaries`. Zero for no pair.
int merit_of(RailPairs pairs, std::size_t primaries);
inline int best_merit(std::size_t primaries) { return static_cast<int>(primaries) + 1; }

}  // namespace tutti
