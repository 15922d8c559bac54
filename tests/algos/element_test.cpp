#include "protocols/element.hpp"

#include <gtest/gtest.h>

namespace tutti::test {
namespace {

/// A format as its standard defines it, worked in doubles.
struct Format {
  int exponent_bits;
  int mantissa_bits;
  unsigned largest;  ///< The code of the largest finite value.
  bool has_infinity;
  bool saturates;

  unsigned sign() const { return 1U << (exponent_bits + mantissa_bits); }

  /// Of a code without its sign, as if no code were set aside.
  double magnitude(unsigned code) const {
    const int bias = (1 << (exponent_bits - 1)) - 1, exponent = static_cast<int>(code >> mantissa_bits);
    const double fraction = std::ldexp(code % (1U << mantissa_bits), -mantissa_bits);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
  }

  double value(unsigned code) const {
    const unsigned size = code % sign();
    const double beyond = has_infinity && size == largest + 1 ? INFINITY : NAN;
    return std::copysign(size <= largest ? magnitude(size) : beyond, code < sign() ? 1 : -1);
  }
};

/// Rounds a rising series of magnitudes to the nearest code, and ties to the even one.
class Rounder {
 public:
  explicit Rounder(const Format& format) : format_(format) {}

  unsigned round(double magnitude) {
    while (code_ <= format_.largest && (magnitude > halfway_ || (magnitude == halfway_ && code_ % 2 == 1)))
      halfway_ = halfway_after(++code_);
    return code_ > format_.largest && format_.saturates ? format_.largest : code_;
  }

 private:
  double halfway_after(unsigned code) const { return (format_.magnitude(code) + format_.magnitude(code + 1)) / 2; }

  Format format_;
  unsigned code_ = 0;
  double halfway_ = halfway_after(0);
};

struct Conversions {
  const char* name;
  Format format;
  float (*widen)(unsigned);
  unsigned (*narrow)(float);
};

template <class Element>
Conversions conversions(const char* name, Format format) {
  return {name, format, [](unsigned code) { return Element::widen(static_cast<typename Element::Stored>(code)); },
          [](float value) -> unsigned { return Element::narrow(value); }};
}

/// GPUs without fp8 instructions take the same path as the host.
class SmallFloats : public testing::TestWithParam<Conversions> {};

TEST_P(SmallFloats, EveryCodeWidensExactly) {
  const auto& [name, format, widen, narrow] = GetParam();
  for (unsigned code = 0; code < 2 * format.sign(); ++code) {
    const auto expected = static_cast<float>(format.value(code));
    if (std::isnan(expected))
      ASSERT_TRUE(std::isnan(widen(code))) << code;
    else
      ASSERT_EQ(bits_as<std::uint32_t>(widen(code)), bits_as<std::uint32_t>(expected)) << code;
  }
}

/// No format keeps the lowest 13 bits, so these floats include every code's value, every tie, and their neighbours.
TEST_P(SmallFloats, FloatsNarrowToTheNearestCodeAndAllNansToOne) {
  const auto& [name, format, widen, narrow] = GetParam();
  Rounder rounder(format);
  for (std::uint32_t high = 0; high < 1U << 31; high += 1U << 13) {
    for (const std::uint32_t low : {0x0, 0x1, 0xfff, 0x1000, 0x1001, 0x1fff}) {
      const auto value = bits_as<float>(high | low);
      const unsigned positive = std::isnan(value) ? format.sign() - 1 : rounder.round(value);
      const unsigned negative = std::isnan(value) ? positive : positive | format.sign();
      if (narrow(value) != positive || narrow(-value) != negative)
        FAIL() << std::hexfloat << value << " gives " << narrow(value) << " and " << narrow(-value) << ", not "
               << positive << " and " << negative;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, SmallFloats,
                         testing::Values(conversions<Half>("fp16", {5, 10, 0x7bff, true, false}),
                                         conversions<Bfloat>("bf16", {8, 7, 0x7f7f, true, false}),
                                         conversions<E4m3>("e4m3", {4, 3, 0x7e, false, true}),
                                         conversions<E5m2>("e5m2", {5, 2, 0x7b, true, true})),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace tutti::test
