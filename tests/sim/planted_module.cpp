#include "planted.hpp"

namespace tutti {

#define KERNELS(X) X(planted, TUTTI_ONE_VARIANT, PlantedKernel)
TUTTI_MODULE(planted, KERNELS)

}  // namespace tutti
