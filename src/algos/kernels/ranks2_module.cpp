#include "algos/kernels/listed_kernels.hpp"

namespace tutti {

#define KERNELS(X)                              \
  TUTTI_ALGORITHMS(TUTTI_SKIP, TUTTI_RANKS2, X) \
  X(line_series_ranks2, TUTTI_ONE_VARIANT, SeriesKernel<LinePackets, Exactly<2>>)
TUTTI_MODULE(ranks2, KERNELS)

}  // namespace tutti
