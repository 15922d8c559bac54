#include "algos/kernels/listed_kernels.hpp"

namespace tutti {

#define KERNELS(X)                              \
  TUTTI_ALGORITHMS(TUTTI_SKIP, TUTTI_RANKS8, X) \
  X(line_series_ranks8, TUTTI_ONE_VARIANT, SeriesKernel<LinePackets, Exactly<8>>)
TUTTI_MODULE(ranks8, KERNELS)

}  // namespace tutti
