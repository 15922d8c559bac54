#include "algos/nvls/kernel.hpp"
#include "algos/variants.hpp"
#include "transport/memory/multicast_probe.hpp"

namespace tutti {

#define KERNELS(X)                                                                 \
  X(staged_nvls, TUTTI_NVLS_VARIANTS, StagedNvls, MulticastProtocol)               \
  X(direct_nvls, TUTTI_NVLS_VARIANTS, DirectNvls, DirectProtocol<UpTo<kMaxPeers>>) \
  X(multicast_probe, TUTTI_ONE_VARIANT, MulticastProbe)
TUTTI_MODULE(multicast, KERNELS)

}  // namespace tutti
