#include "transport/memory/probe_kernel.hpp"

namespace tutti {

TUTTI_BEGIN_MODULE(probe)
TUTTI_KERNEL(probe, ProbeKernel)
TUTTI_END_MODULE(probe)

}  // namespace tutti
