#include "algos/hub/eager_broadcast.hpp"
#include "algos/hub/kernel.hpp"
#include "algos/variants.hpp"

namespace tutti {

#define ONLY_BROADCAST(X, name, Kernel) X(name, serving(Kind::Broadcast, Reduction::Copy), Kernel)
#define KERNELS(X)                                      \
  X(hub, TUTTI_WITH_SUMS, CallKernel, Hub, HubProtocol) \
  X(eager_broadcast, ONLY_BROADCAST, EagerBroadcastKernel)
TUTTI_MODULE(hub, KERNELS)

}  // namespace tutti
