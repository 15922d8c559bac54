#include "algos/copy.hpp"
#include "algos/copy_engine/kernels.hpp"
#include "algos/timestamp.hpp"
#include "algos/tree/combine.hpp"

namespace tutti {

#define KERNELS(X)                                          \
  X(copy, TUTTI_ONE_VARIANT, CopyKernel)                    \
  X(combine, TUTTI_ONE_VARIANT, CombineKernel)              \
  X(before_copies, TUTTI_ONE_VARIANT, BeforeCopiesKernel)   \
  X(after_copies, TUTTI_ONE_VARIANT, AfterCopiesKernel)     \
  X(before_message, TUTTI_ONE_VARIANT, BeforeMessageKernel) \
  X(after_message, TUTTI_ONE_VARIANT, AfterMessageKernel)   \
  X(timestamp, TUTTI_ONE_VARIANT, TimestampKernel)
TUTTI_MODULE(copy, KERNELS)

}  // namespace tutti
