// How each data type widens to its accumulator and rounds back.
#pragma once
#include <cmath>
#include <cstring>
#include <type_traits>

#include "protocols/call_log.hpp"

namespace tutti {

template <class To, class From>
TUTTI_HD To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

/// Integers accumulate in their own type, so sums wrap as NCCL's do.
template <class Integer>
struct IntegerElement {
  using Stored = Integer;
  using Wide = Integer;
  TUTTI_HD static Wide widen(Stored value) { return value; }
  TUTTI_HD static Stored narrow(Wide value) { return value; }
};

/// Every NaN becomes the same one: which payload survives an addition depends on the order of its operands.
template <class Float, class Bits>
struct FloatElement {
  using Stored = Float;
  using Wide = Float;
  TUTTI_HD static Wide widen(Stored value) { return value; }
  TUTTI_HD static Stored narrow(Wide value) { return !std::isnan(value) ? value : bits_as<Float>(Bits(~Bits{0} >> 1)); }
};

/// Conversions for floats narrower than fp32, in integer arithmetic that a compiler can vectorise.
/// `kLargest` is the encoding of the largest finite value. Overflow gives `kOverflow`.
template <class Bits, int kMantissa, std::uint32_t kLargest, std::uint32_t kOverflow, bool kHasInfinity>
struct SmallFloat {
  static constexpr int kSignBit = sizeof(Bits) * 8 - 1;
  static constexpr std::uint32_t kNan = (1U << kSignBit) - 1;
  static constexpr int kDropped = 23 - kMantissa;
  static constexpr std::uint32_t kRebias = 128 - (1U << (kSignBit - kMantissa - 1));
  /// A float whose last place is worth one step of the subnormals. Adding it rounds to those steps.
  static constexpr std::uint32_t kSubnormalAnchor = (kRebias + 1 + kDropped) << 23;

  TUTTI_HD static float widen(Bits value) {
    const std::uint32_t size = value & kNan;
    const float subnormal = bits_as<float>(kSubnormalAnchor + size) - bits_as<float>(kSubnormalAnchor);
    std::uint32_t wide = (size << kDropped) + (kRebias << 23);
    if (size >> kMantissa == 0) wide = bits_as<std::uint32_t>(subnormal);
    if (size > kLargest) wide = kHasInfinity && size == kLargest + 1 ? 0x7f800000 : 0x7fffffff;
    return bits_as<float>(wide | std::uint32_t{value} >> kSignBit << 31);
  }

  TUTTI_HD static Bits narrow(float value) {
    const std::uint32_t size = bits_as<std::uint32_t>(value) & 0x7fffffff;
    const std::uint32_t to_even = (1U << (kDropped - 1)) - 1 + (size >> kDropped & 1);
    const float anchored = bits_as<float>(size) + bits_as<float>(kSubnormalAnchor);
    std::uint32_t small = (size - (kRebias << 23) + to_even) >> kDropped;
    if (size >> 23 <= kRebias) small = bits_as<std::uint32_t>(anchored) - kSubnormalAnchor;
    if (small > kLargest) small = kOverflow;
    return static_cast<Bits>(size > 0x7f800000 ? kNan : small | bits_as<std::uint32_t>(value) >> 31 << kSignBit);
  }
};

struct Half {
  using Stored = std::uint16_t;
  using Wide = float;
  using Portable = SmallFloat<Stored, 10, 0x7bff, 0x7c00, true>;

  TUTTI_HD static Wide widen(Stored value) {
#ifdef __CUDA_ARCH__
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value));
    return wide;
#else
    return Portable::widen(value);
#endif
  }

  TUTTI_HD static Stored narrow(Wide value) { return Portable::narrow(value); }

#ifdef __CUDA_ARCH__
  TUTTI_HD static std::uint32_t narrow_pair(Wide low, Wide high) {
#if __CUDA_ARCH__ >= 800
    std::uint32_t pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
#else
    std::uint32_t pair;
    asm("{.reg .b16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; mov.b32 %0, {low, high};}"
        : "=r"(pair)
        : "f"(low), "f"(high));
    return pair;
#endif
  }
#endif
};

struct Bfloat {
  using Stored = std::uint16_t;
  using Wide = float;

  TUTTI_HD static Wide widen(Stored value) { return bits_as<float>(std::uint32_t{value} << 16); }

  TUTTI_HD static Stored narrow(Wide value) {
    const auto bits = bits_as<std::uint32_t>(value);
    return static_cast<Stored>(!std::isnan(value) ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fff);
  }

#ifdef __CUDA_ARCH__
  TUTTI_HD static std::uint32_t narrow_pair(Wide low, Wide high) {
#if __CUDA_ARCH__ >= 800
    std::uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
#else
    return narrow(low) | std::uint32_t{narrow(high)} << 16;
#endif
  }
#endif
};

/// Both fp8 types saturate to their largest finite value, as NCCL's do.
struct E4m3 {
  using Stored = std::uint8_t;
  using Wide = float;
  using Portable = SmallFloat<Stored, 3, 0x7e, 0x7e, false>;

  TUTTI_HD static Wide widen(Stored value) {
#if __CUDA_ARCH__ >= 890
    std::uint32_t halves;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(std::uint16_t{value}));
    return Half::widen(static_cast<std::uint16_t>(halves));
#else
    return Portable::widen(value);
#endif
  }

  TUTTI_HD static Stored narrow(Wide value) {
#if __CUDA_ARCH__ >= 890
    std::uint16_t pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
    return static_cast<Stored>(pair);
#else
    return Portable::narrow(value);
#endif
  }
};

struct E5m2 {
  using Stored = std::uint8_t;
  using Wide = float;
  using Portable = SmallFloat<Stored, 2, 0x7b, 0x7b, true>;

  TUTTI_HD static Wide widen(Stored value) { return Half::widen(static_cast<std::uint16_t>(value << 8)); }

  TUTTI_HD static Stored narrow(Wide value) {
#if __CUDA_ARCH__ >= 890
    std::uint16_t pair;
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
    return static_cast<Stored>(pair);
#else
    return Portable::narrow(value);
#endif
  }
};

using Single = FloatElement<float, std::uint32_t>;
using Double = FloatElement<double, std::uint64_t>;

/// Calls `visitor` with the element class of `type`.
template <class Visitor>
TUTTI_HD void with_element(Type type, const Visitor& visitor) {
  switch (type) {
    case Type::I8:
      return visitor(IntegerElement<std::int8_t>{});
    case Type::U8:
      return visitor(IntegerElement<std::uint8_t>{});
    case Type::I32:
      return visitor(IntegerElement<std::int32_t>{});
    case Type::U32:
      return visitor(IntegerElement<std::uint32_t>{});
    case Type::I64:
      return visitor(IntegerElement<std::int64_t>{});
    case Type::U64:
      return visitor(IntegerElement<std::uint64_t>{});
    case Type::F16:
      return visitor(Half{});
    case Type::F32:
      return visitor(Single{});
    case Type::F64:
      return visitor(Double{});
    case Type::Bf16:
      return visitor(Bfloat{});
    case Type::E4m3:
      return visitor(E4m3{});
    case Type::E5m2:
      return visitor(E5m2{});
  }
}

}  // namespace tutti
