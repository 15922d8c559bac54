#include "transport/memory/probe_kernel.hpp"

namespace tutti {

#define KERNELS(X) X(probe, TUTTI_ONE_VARIANT, ProbeKernel)
TUTTI_MODULE(probe, KERNELS)

}  // namespace tutti
