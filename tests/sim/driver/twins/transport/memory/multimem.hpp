// The stand-in's switch carries out multimem instructions.
#pragma once
#pragma GCC system_header

#include <optional>

#define Multimem TrappingMultimem
#include_next "transport/memory/multimem.hpp"
#undef Multimem

#include "protocols/arithmetic.hpp"

namespace tutti {

struct Multimem : TrappingMultimem {
  template <SwitchType kType>
  static void load_sum(Row& row, const std::byte* at, int bytes) {
    using Element = std::conditional_t<kType == SwitchType::F32, Single,
                                       std::conditional_t<kType == SwitchType::F16, Half, Bfloat>>;
    std::optional<Accumulator<Element>> sum;
    for (const std::byte* const member : sim::load_from_all(at, touched(bytes))) {
      Row term{};
      __builtin_memcpy(&term, member, touched(bytes));
      sum ? sum->template combine<Add>(term, Unscaled{}) : void(sum.emplace(term, Unscaled{}));
    }
    sum->round_into(row);
  }

  static void store(std::byte* at, const Row& row, int bytes) { sim::store_to_all(at, &row, touched(bytes)); }
  static void fence() { sim::fence_aliases(); }

 private:
  static std::size_t touched(int bytes) { return lesser<int>(round_up(bytes, kAlignment), kRowBytes); }
};

}  // namespace tutti
