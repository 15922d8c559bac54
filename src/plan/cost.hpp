// How long a plan should take, from what it moves and over what.
#pragma once
#include "algos/load.hpp"
#include "transport/topology/link_costs.hpp"

namespace tutti {

/// A communicator's slowest links.
struct CostModel {
  LinkCosts in_host;
  LinkCosts network;
  bool on_cpu;  ///< One thread does all the waiting and all the moving.

  /// In microseconds. A launch that `overlaps` may start before the one before it has ended.
  double predict(const Load& load, int ranks, bool overlaps) const;
};

}  // namespace tutti
