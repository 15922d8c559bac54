// What an algorithm does where ranks' values meet. Kernels are compiled for each reducer, so only the sums that models
// spend their time in get one of their own, and every other reduction shares one that decides at run time.
#pragma once
#include "protocols/call.hpp"

#ifdef __CUDACC__
#include "protocols/arithmetic.hpp"
#endif

namespace tutti {

/// Which levels of the hierarchy a reduction stands at. A single clique is both.
struct Stage {
  bool first = true;
  bool last = true;
};

/// For collectives that only move bytes.
struct Copier {
  static constexpr bool kReduces = false;

  TUTTI_HD Copier(const Call& /*call*/, int /*ranks*/, Stage /*stage*/ = {}) {}
  TUTTI_HD bool alters_input() const { return false; }
  TUTTI_HD void prepare(Row& /*row*/) const {}
};

/// Any type with any operation.
class AnyReducer {
 public:
  static constexpr bool kReduces = true;

  TUTTI_HD AnyReducer(const Call& call, int ranks, Stage stage = {}) : call_(call), ranks_(ranks), stage_(stage) {}

  TUTTI_HD bool alters_input() const { return call_.signature.op == Op::PreMulSum; }

  /// Only if alters_input(). Every input row passes through it once, on the rank that it came from.
  TUTTI_HD void prepare(Row& row) const { row = premultiplied(row, call_); }

  /// Calls `body` with the simplest reducer that does the same.
  template <class Body>
  TUTTI_HD void specialised(const Body& body) const {
    body(*this);
  }

  /// Combines `own` with the other members' rows, in rank order, and leaves the result in its place.
  template <int kOthers>
  TUTTI_HD void reduce(Row& own, const Row (&others)[kOthers], Clique clique) const {
    const bool averages = call_.signature.op == Op::Avg;
    const int scale_ranks = averages && stage_.first ? ranks_ : 1, divisor = averages && stage_.last ? ranks_ : 1;
#ifdef __CUDA_ARCH__
    // Only this copy has its address taken, so the caller's rows stay in registers.
    Row spilled[kOthers];
    TUTTI_UNROLL
    for (int other = 0; other < kOthers; ++other) spilled[other] = others[other];
    own = evaluated(own, spilled, clique, {call_.signature.type, call_.signature.op, scale_ranks, divisor});
#else
    evaluate_on_host(own, others, clique, scale_ranks, divisor);
#endif
  }

 private:
#ifdef __CUDACC__
  static TUTTI_HD_COLD Row evaluated(Row own, const Row* others, Clique clique, Formula formula) {
    evaluate(own, others, clique, formula);
    return own;
  }

  static TUTTI_HD_COLD Row premultiplied(Row row, const Call& call) {
    premultiply(row, call.signature.type, call.scalar_bits());
    return row;
  }
#else
  static Row premultiplied(Row row, const Call& call);
#endif
  void evaluate_on_host(Row& own, const Row* others, Clique clique, int scale_ranks, int divisor) const;

  const Call& call_;
  int ranks_;
  Stage stage_;
};

#ifdef __CUDACC__
/// Sum or average of one float type.
template <class Element, bool kScales = true>
class FloatSum {
 public:
  static constexpr bool kReduces = true;

  TUTTI_HD FloatSum(const Call& call, int /*ranks*/, Stage stage = {}) : scale_(stage.first ? call.scale : 1.0F) {}
  TUTTI_HD FloatSum() : scale_(1) {}
  TUTTI_HD bool alters_input() const { return false; }
  TUTTI_HD void prepare(Row& /*row*/) const {}

  template <class Body>
  TUTTI_HD void specialised(const Body& body) const {
    if (scale_ == 1) return body(FloatSum<Element, false>());
    body(*this);
  }

  /// The first two terms commute, so rank 0 may add its own second.
  template <int kOthers>
  TUTTI_HD void reduce(Row& own, const Row (&others)[kOthers], Clique clique) const {
    if (clique.ranks == 1) return Accumulator<Element>(own, scale()).round_into(own);
    const int own_turn = kOthers == 1 ? 1 : greater(clique.rank, 1);
    Accumulator<Element> total(others[0], scale());
    TUTTI_UNROLL
    for (int turn = 1; turn <= kOthers; ++turn) {
      if (turn == own_turn) total.template combine<Add>(own, scale());
      if (turn == kOthers || turn + 1 >= clique.ranks) break;
      total.template combine<Add>(others[turn % kOthers], scale());
    }
    total.round_into(own);
  }

 private:
  TUTTI_HD auto scale() const {
    if constexpr (kScales)
      return scale_;
    else
      return Unscaled{};
  }

  float scale_;
};

using Bf16Sum = FloatSum<Bfloat>;
using F16Sum = FloatSum<Half>;
using F32Sum = FloatSum<Single>;
#else
// A CPU thread holds a whole row, so deciding once a row costs it nothing.
using Bf16Sum = AnyReducer;
using F16Sum = AnyReducer;
using F32Sum = AnyReducer;
#endif

}  // namespace tutti
