// How long an algorithm should take, from what it moves and over what.
#pragma once
#include "algos/catalogue.hpp"
#include "transport/topology/link.hpp"

namespace tutti {

/// Times are in microseconds and rates in bytes a microsecond.
struct LinkCosts {
  double launch;       ///< An empty call that overlaps the one before.
  double crossing;     ///< From a packet's store to its being seen.
  double semaphore;    ///< The same for a fence and a signal.
  double link_rate;    ///< Out of one rank, or into it.
  double block_rate;   ///< What one block can store, which is what limits it.
  double memory_rate;  ///< What a whole device can load plus store.
  bool shares_memory;  ///< The ranks share one device's memory_rate, and its cache.
};

LinkCosts costs_of(Link link);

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
