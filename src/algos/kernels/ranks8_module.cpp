#include "algos/kernels/clique_kernels.hpp"

namespace tutti {

TUTTI_BEGIN_MODULE(ranks8)
TUTTI_ONE_SHOT_KERNELS(Exactly<8>)
TUTTI_TWO_SHOT_KERNELS(Exactly<8>)
TUTTI_END_MODULE(ranks8)

}  // namespace tutti
