#include "algos/combine.hpp"
#include "algos/solo.hpp"

namespace tutti {

TUTTI_BEGIN_MODULE(solo)
TUTTI_KERNEL(solo, SoloKernel)
TUTTI_KERNEL(combine, CombineKernel)
TUTTI_END_MODULE(solo)

}  // namespace tutti
