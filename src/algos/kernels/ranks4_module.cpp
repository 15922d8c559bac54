#include "algos/kernels/clique_kernels.hpp"

namespace tutti {

TUTTI_BEGIN_MODULE(ranks4)
TUTTI_ONE_SHOT_KERNELS(Exactly<4>)
TUTTI_TWO_SHOT_KERNELS(Exactly<4>)
TUTTI_END_MODULE(ranks4)

}  // namespace tutti
