// Whether a fabric's rails are joined. If not, a rank must send on the receiver's rail, through another GPU's adapter.
#pragma once
#include "transport/net/verbs/rail_group.hpp"

namespace tutti {

/// Two ranks pair their primaries first with first.
bool would_cross(std::span<const int> rails, std::span<const int> other_rails);

/// Collective, and without the proxy's lock. NCCL_CROSS_NIC decides, or else each rank tries to cross to one peer, with
/// a short time-out. If any fails, all keep to the rails, which is right on any fabric.
bool must_keep_to_rails(const NetContext& context, RailGroup& rails, const std::vector<std::vector<int>>& rails_of);

}  // namespace tutti
