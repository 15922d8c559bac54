#include "algos/kernels/clique_kernels.hpp"

namespace tutti {

TUTTI_BEGIN_MODULE(other_ranks)
TUTTI_ONE_SHOT_KERNELS(UpTo<kMaxPeers>)
TUTTI_TWO_SHOT_KERNELS(UpTo<kMaxPeers>)
TUTTI_END_MODULE(other_ranks)

}  // namespace tutti
