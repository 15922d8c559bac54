// Sends and receives by the copy engines. A stream waits in a fixed order, so they take only what no order could hold
// up. The rest goes through the same FIFOs by the kernel of algos/pairs, and the peer cannot tell the difference.
#pragma once
#include "algos/plan.hpp"

namespace tutti {

/// `transfers` must be all that their group holds. If the engines can take them all, this changes their plans.
void offer_to_engines(std::span<PlannedCall> transfers, const Connections& connections);

}  // namespace tutti
