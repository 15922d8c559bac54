#include "algos/copy.hpp"
#include "algos/tree/combine.hpp"

namespace tutti {

#define KERNELS(X)                       \
  X(copy, TUTTI_ONE_VARIANT, CopyKernel) \
  X(combine, TUTTI_ONE_VARIANT, CombineKernel)
TUTTI_MODULE(copy, KERNELS)

}  // namespace tutti
