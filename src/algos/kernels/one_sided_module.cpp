#include "algos/one_sided.hpp"

namespace tutti {

#define KERNELS(X) X(one_sided, TUTTI_ONE_VARIANT, OneSidedKernel)
TUTTI_MODULE(one_sided, KERNELS)

}  // namespace tutti
