#include "planted.hpp"

namespace tutti {

TUTTI_BEGIN_MODULE(planted)
TUTTI_KERNEL(planted, PlantedKernel)
TUTTI_END_MODULE(planted)

}  // namespace tutti
