#include "algos/flow.hpp"
#include "algos/levels/kernel.hpp"
#include "algos/variants.hpp"

namespace tutti {

// The first two can run staged and direct calls too.
#define KERNELS(X)                                                          \
  X(levels, TUTTI_WITH_SUMS, LevelsKernel, LinePackets)                     \
  X(packet_levels, TUTTI_GENERAL, LevelsKernel, NarrowPackets)              \
  X(two_level_in_host, TUTTI_ONLY_ALL_REDUCE, TwoLevelKernel, OwnersInHost) \
  X(two_level_across_hosts, TUTTI_ONLY_ALL_REDUCE, TwoLevelKernel, OwnersAcrossHosts)
TUTTI_MODULE(levels, KERNELS)

}  // namespace tutti
