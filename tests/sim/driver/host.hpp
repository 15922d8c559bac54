// The simulated host. The stand-in is preloaded, so it can answer for the machine's sysfs, CPU and NUMA nodes.
#pragma once

namespace sim {

/// The NUMA node of a shared mapping that is being pinned. The first process to pin the pages decides where they lie.
int place_pages(const void* address);

}  // namespace sim
