#include "algos/copy.hpp"
#include "algos/timestamp.hpp"
#include "algos/tree/combine.hpp"

namespace tutti {

#define KERNELS(X)                             \
  X(copy, TUTTI_ONE_VARIANT, CopyKernel)       \
  X(combine, TUTTI_ONE_VARIANT, CombineKernel) \
  X(timestamp, TUTTI_ONE_VARIANT, TimestampKernel)
TUTTI_MODULE(copy, KERNELS)

}  // namespace tutti
