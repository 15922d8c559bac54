// Checks what kernels load and store, and counts the bytes that go from each GPU or NUMA node to each other.
#pragma once

namespace sim {

/// Must be called before warps run, whenever mappings may have changed.
void forget_recent_mappings();

}  // namespace sim
