// The host backend's reductions, vectorised for whichever instructions this CPU has.
#include "protocols/reducers.hpp"

#include "protocols/arithmetic.hpp"

namespace tutti {
namespace {

using Evaluate = void (*)(Row&, const Row*, Clique, const Formula&);

#ifdef __x86_64__
__attribute__((target("avx2"), flatten)) void evaluate_with_avx2(Row& own, const Row* others, Clique clique,
                                                                 const Formula& formula) {
  evaluate(own, others, clique, formula);
}

Evaluate fastest_evaluate() { return __builtin_cpu_supports("avx2") ? evaluate_with_avx2 : evaluate; }
#else
Evaluate fastest_evaluate() { return evaluate; }
#endif

}  // namespace

void AnyReducer::evaluate_on_host(Row& own, const Row* others, Clique clique, int scale_ranks, int divisor) const {
  fastest_evaluate()(own, others, clique, {call_.signature.type, call_.signature.op, scale_ranks, divisor});
}

Row AnyReducer::premultiplied(Row row, const Call& call) {
  premultiply(row, call.signature.type, call.scalar_bits());
  return row;
}

}  // namespace tutti
