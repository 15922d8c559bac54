// What it costs to use each class of link.
#pragma once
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
  double message = 0;  ///< What each message adds to a network's time, whatever its size.
  double poll = 0;     ///< What each further peer adds to a crossing of narrow packets, whose loads do not all overlap.
};

LinkCosts costs_of(Link link);

}  // namespace tutti
