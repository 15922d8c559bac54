#include "algos/flow.hpp"
#include "algos/levels/multitree.hpp"
#include "algos/variants.hpp"

namespace tutti {

#define KERNELS(X) X(multitree, TUTTI_WITH_SUMS, MultiTreeKernel, LevelsLaunch)
TUTTI_MODULE(multitree, KERNELS)

}  // namespace tutti
