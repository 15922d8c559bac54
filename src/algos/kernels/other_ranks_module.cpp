#include "algos/kernels/listed_kernels.hpp"

namespace tutti {

#define KERNELS(X)                                                              \
  TUTTI_ALGORITHMS(TUTTI_SKIP, TUTTI_OTHER_RANKS, X)                            \
  X(line_series, TUTTI_ONE_VARIANT, SeriesKernel<LinePackets, UpTo<kMaxPeers>>) \
  X(packet_series, TUTTI_ONE_VARIANT, SeriesKernel<NarrowPackets, UpTo<kMaxPeers>>)
TUTTI_MODULE(other_ranks, KERNELS)

}  // namespace tutti
