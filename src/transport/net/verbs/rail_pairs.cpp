#include "transport/net/verbs/rail_pairs.hpp"

#include <algorithm>

namespace tutti {

std::optional<std::size_t> RailPairs::partner_of(std::size_t from) const {
  for (std::size_t to = 0; to < kMaxRails; ++to)
    if (has(from, to)) return to;
  return std::nullopt;
}

RailPairs choose_pairs(RailStates from, RailStates to, RailPairs suspects) {
  RailPairs chosen;
  const auto try_to_add = [&](std::size_t own, std::size_t other) {
    if (from.has(own) && to.has(other) && !suspects.has(own, other)) chosen.add(own, other);
  };
  for (std::size_t rail = 0; rail < std::min<std::size_t>({from.primaries, to.primaries, kMaxRails}); ++rail)
    try_to_add(rail, rail);
  for (std::size_t shift = 0; shift < kMaxRails; ++shift)
    for (std::size_t rail = 0; rail < kMaxRails && chosen.empty(); ++rail) try_to_add(rail, (rail + shift) % kMaxRails);
  return chosen;
}

int merit_of(RailPairs pairs, std::size_t primaries) {
  int merit = pairs.empty() ? 0 : 1;
  for (std::size_t rail = 0; rail < primaries; ++rail) merit += pairs.has(rail, rail) ? 1 : 0;
  return merit;
}

}  // namespace tutti
