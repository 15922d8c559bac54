// How long an algorithm should take, from what it moves and over what.
#pragma once
#include "algos/catalogue.hpp"
#include "transport/topology/link_costs.hpp"

namespace tutti {

/// One way to run a call.
struct Attempt {
  const Algorithm& algorithm;
  Kind kind;
  int ranks;
  std::int64_t bytes;  ///< Of one shard of the message.
  std::int64_t tiles;  ///< That a channel handles one after another.
  int max_blocks;
  bool overlaps;  ///< The launch may start before the one before it has ended.
};

/// In microseconds.
double predict(const Attempt& attempt, Link link);

}  // namespace tutti
