#include "algos/hub/kernel.hpp"
#include "algos/variants.hpp"

namespace tutti {

#define KERNELS(X) X(hub, TUTTI_WITH_SUMS, CallKernel, Hub, HubProtocol)
TUTTI_MODULE(hub, KERNELS)

}  // namespace tutti
