#include "algos/kernels/listed_kernels.hpp"

namespace tutti {

#define KERNELS(X)                              \
  TUTTI_ALGORITHMS(TUTTI_SKIP, TUTTI_RANKS4, X) \
  X(line_series_ranks4, TUTTI_ONE_VARIANT, SeriesKernel<LinePackets, Exactly<4>>)
TUTTI_MODULE(ranks4, KERNELS)

}  // namespace tutti
