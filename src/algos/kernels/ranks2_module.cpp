#include "algos/kernels/clique_kernels.hpp"

namespace tutti {

TUTTI_BEGIN_MODULE(ranks2)
TUTTI_ONE_SHOT_KERNELS(Exactly<2>)
TUTTI_SUM_KERNELS(staged_two_shot_all_reduce, CallKernel, StagedProtocol<Exactly<2>>, Shape::TwoShot,
                  Always<Kind::AllReduce>)
TUTTI_KERNEL(staged_two_shot_any_any, CallKernel<StagedProtocol<Exactly<2>>, Shape::TwoShot, AnyKind, AnyReducer>)
TUTTI_END_MODULE(ranks2)

}  // namespace tutti
