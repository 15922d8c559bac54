// The expression that every algorithm computes, written once. That is why tuning cannot change a result.
//
// At each level of the hierarchy, a clique's values are combined left to right in the accumulator type and rounded
// once:
//
//   result = narrow(widen(x0) * scale  op  widen(x1) * scale  op  ...) / divisor
//
// `scale` is 1/ranks for a float average at the first level, so that no level overflows, and otherwise 1. `divisor` is
// the rank count for an integer average at the last level. PreMulSum's inputs are narrow(widen(x) * widen(scalar)).
// Nothing is fused into a multiply-add: both compilers have contraction turned off.
#pragma once
#include <cmath>
#include <tutti/row.hpp>

#include "protocols/call.hpp"
#include "protocols/element.hpp"

namespace tutti {

/// The expression's parameters at one level.
struct Formula {
  Type type;
  Op op;
  int scale_ranks = 1;  ///< Floats: scale is one over this.
  int divisor = 1;      ///< Integers.
};

struct Add {
  template <class T>
  TUTTI_HD static T apply(T a, T b) {
    if constexpr (std::is_integral_v<T>)
      return static_cast<T>(std::make_unsigned_t<T>(a) + std::make_unsigned_t<T>(b));
    else
      return a + b;
  }
};

struct Multiply {
  template <class T>
  TUTTI_HD static T apply(T a, T b) {
    if constexpr (std::is_integral_v<T>)
      return static_cast<T>(std::make_unsigned_t<T>(a) * std::make_unsigned_t<T>(b));
    else
      return a * b;
  }
};

/// A NaN loses to a number, and -0 is below +0.
template <bool kGreatest>
struct Extreme {
  template <class T>
  TUTTI_HD static T apply(T a, T b) {
    bool take_b = kGreatest ? a < b : b < a;
    if constexpr (!std::is_integral_v<T>) take_b |= std::isnan(a) | ((a == b) & (std::signbit(a) == kGreatest));
    return take_b ? b : a;
  }
};

/// A scale of one, known at compile time.
struct Unscaled {};

/// One thread's share of a row, widened.
template <class Element>
class Accumulator {
 public:
  using Stored = typename Element::Stored;
  using Wide = typename Element::Wide;

  template <class Scale>
  TUTTI_HD Accumulator(const Row& first, Scale scale) {
    TUTTI_UNROLL
    for (int i = 0; i < kCount; ++i) value_[i] = scaled(widened(first, i), scale);
  }

  template <class Operation, class Scale>
  TUTTI_HD void combine(const Row& next, Scale scale) {
    TUTTI_UNROLL
    for (int i = 0; i < kCount; ++i) value_[i] = Operation::apply(value_[i], scaled(widened(next, i), scale));
  }

  /// Toward zero, after the sum has wrapped.
  TUTTI_HD void divide(int divisor) {
    using Quotient = std::conditional_t<sizeof(Wide) == 1, int, Wide>;
    TUTTI_UNROLL
    for (Wide& value : value_) value = static_cast<Wide>(static_cast<Quotient>(value) / static_cast<Quotient>(divisor));
  }

  TUTTI_HD void round_into(Row& row) const {
    if constexpr (requires { Element::narrow_pair(0, 0); }) {
      TUTTI_UNROLL
      for (int i = 0; i < Row::kWords; ++i) row.word[i] = Element::narrow_pair(value_[2 * i], value_[2 * i + 1]);
    } else {
      TUTTI_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const Stored narrowed = Element::narrow(value_[i]);
        std::memcpy(reinterpret_cast<char*>(&row) + i * sizeof narrowed, &narrowed, sizeof narrowed);
      }
    }
  }

 private:
  static constexpr int kCount = sizeof(Row) / sizeof(Stored);

  TUTTI_HD static Wide scaled(Wide value, Wide scale) { return Multiply::apply(value, scale); }
  TUTTI_HD static Wide scaled(Wide value, Unscaled /*scale*/) { return value; }

  TUTTI_HD static Wide widened(const Row& row, int i) {
#ifdef __CUDA_ARCH__
    // Shifts keep the row in registers.
    if constexpr (std::is_same_v<Element, Bfloat>)
      return bits_as<float>(i % 2 == 0 ? row.word[i / 2] << 16 : row.word[i / 2] & 0xffff0000);
    if constexpr (sizeof(Stored) < 4)
      return Element::widen(static_cast<Stored>(row.word[i * sizeof(Stored) / 4] >> i * sizeof(Stored) % 4 * 8));
#endif
    Stored stored;
    std::memcpy(&stored, reinterpret_cast<const char*>(&row) + i * sizeof stored, sizeof stored);
    return Element::widen(stored);
  }

  Wide value_[kCount];
};

/// Evaluates the expression over a clique's rows, and leaves the result in place of `own`.
TUTTI_HD void evaluate(Row& own, const Row* others, Clique clique, const Formula& formula) {
  const auto row_of = [&](int rank) -> decltype(auto) {
    return rank == clique.rank ? own : others[clique.other_of(rank)];
  };
  with_element(formula.type, [&](auto element) {
    using Wide = typename decltype(element)::Wide;
    constexpr bool kInteger = std::is_integral_v<Wide>;
    const Wide scale = kInteger || formula.scale_ranks == 1 ? 1 : Wide{1} / static_cast<Wide>(formula.scale_ranks);
    Accumulator<decltype(element)> total(row_of(0), scale);
    TUTTI_NO_UNROLL
    for (int rank = 1; rank < clique.ranks; ++rank) {
      const Row& next = row_of(rank);
      if (formula.op == Op::Prod)
        total.template combine<Multiply>(next, Unscaled{});
      else if (formula.op == Op::Max)
        total.template combine<Extreme<true>>(next, Unscaled{});
      else if (formula.op == Op::Min)
        total.template combine<Extreme<false>>(next, Unscaled{});
      else
        total.template combine<Add>(next, scale);
    }
    if constexpr (kInteger)
      if (formula.divisor != 1) total.divide(formula.divisor);
    total.round_into(own);
  });
}

/// Turns a row into PreMulSum's input. `scalar` holds an element in its low bytes.
TUTTI_HD void premultiply(Row& row, Type type, std::uint64_t scalar) {
  with_element(type, [&](auto element) {
    using Element = decltype(element);
    typename Element::Stored factor;
    std::memcpy(&factor, &scalar, sizeof factor);
    Accumulator<Element>(row, Element::widen(factor)).round_into(row);
  });
}

}  // namespace tutti
