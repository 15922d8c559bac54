#include "reference.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "support.hpp"

namespace tutti::test {
namespace {

struct Format {
  const char* name;
  int bits;
  bool is_signed;
  int mantissa = 0;  ///< Zero for integers.
  Bits largest = 0;  ///< The code of the largest finite number. The next one is infinity, or NaN in e4m3.

  Bits sign() const { return Bits{1} << (bits - 1); }
  Bits mask() const { return sign() | (sign() - 1); }
  int bias() const { return (1 << (bits - mantissa - 2)) - 1; }
};

const Format& format(ncclDataType_t type) {
  static constexpr std::array<Format, kTypes.size()> kFormats{{
      {"int8", 8, true},
      {"uint8", 8, false},
      {"int32", 32, true},
      {"uint32", 32, false},
      {"int64", 64, true},
      {"uint64", 64, false},
      {"float16", 16, true, 10, 0x7bff},
      {"float32", 32, true, 23, 0x7f7fffff},
      {"float64", 64, true, 52, 0x7fefffffffffffff},
      {"bfloat16", 16, true, 7, 0x7f7f},
      {"float8e4m3", 8, true, 3, 0x7e},
      {"float8e5m2", 8, true, 2, 0x7b},
  }};
  return kFormats.at(type);
}

/// 2 to the power of `exponent`, which is within double's normal range.
double power_of_two(int exponent) { return std::bit_cast<double>(static_cast<Bits>(exponent + 1023) << 52); }

std::int64_t sign_extend(const Format& format, Bits bits) {
  return static_cast<std::int64_t>(bits << (64 - format.bits)) >> (64 - format.bits);
}

/// Appends where each group ends when `count` items, the first at `start`, are cut into groups of up to 8.
void cut(int start, int count, std::vector<int>& ends) {
  const int groups = count == 9 ? 3 : (count + 7) / 8;
  for (int group = 1; group <= groups; ++group) ends.push_back(start + group * count / groups);
}

}  // namespace

const char* name(ncclDataType_t type) { return format(type).name; }

const char* name(Op op) {
  return std::array{"sum", "prod", "max", "min", "avg", "premulsum", "premulsum on device"}.at(static_cast<int>(op));
}

std::size_t size_of(ncclDataType_t type) { return format(type).bits / 8; }

bool is_nan(ncclDataType_t type, Bits bits) { return format(type).mantissa > 0 && std::isnan(decode(type, bits)); }

std::string show(ncclDataType_t type, Bits bits) {
  const std::string code = join("0x", std::hex, bits);
  return format(type).mantissa > 0 ? join(decode(type, bits), " (", code, ')') : code;
}

double decode(ncclDataType_t type, Bits bits) {
  if (type == ncclFloat64) return std::bit_cast<double>(bits);
  const Format& f = format(type);
  const Bits code = bits & (f.sign() - 1);
  const double sign = (bits & f.sign()) != 0 ? -1 : 1;
  if (code == f.largest + 1 && type != ncclFloat8e4m3) return sign * std::numeric_limits<double>::infinity();
  if (code > f.largest) return std::numeric_limits<double>::quiet_NaN();
  const int exponent = std::max(static_cast<int>(code >> f.mantissa), 1);
  const Bits steps = code - (static_cast<Bits>(exponent - 1) << f.mantissa);
  return sign * static_cast<double>(steps) * power_of_two(exponent - f.bias() - f.mantissa);
}

Bits encode(ncclDataType_t type, double value) {
  if (type == ncclFloat64) return std::bit_cast<Bits>(value);
  const Format& f = format(type);
  if (std::isnan(value)) return f.sign() - 1;
  const Bits sign = std::signbit(value) ? f.sign() : 0;
  const Bits ceiling = f.bits == 8 ? f.largest : f.largest + 1;
  if (std::isinf(value)) return sign | ceiling;
  const int exponent = value == 0 ? 1 : std::max(std::ilogb(value) + f.bias(), 1);
  const double steps = std::rint(std::abs(value) * power_of_two(f.bias() + f.mantissa - exponent));
  return sign | std::min((static_cast<Bits>(exponent - 1) << f.mantissa) + static_cast<Bits>(steps), ceiling);
}

std::uint64_t mix(std::uint64_t seed, std::uint64_t salt) {
  std::uint64_t value = seed + (salt + 1) * 0x9e3779b97f4a7c15;  // SplitMix64
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

Bits sample(ncclDataType_t type, Values values, std::uint64_t random) {
  const Format& f = format(type);
  const std::uint64_t choice = mix(random, 0) % 16;
  if (values == Values::Extreme) {
    const std::array<Bits, 6> special{0, 0, 1, f.largest, f.largest + 1, f.sign() - 1};
    return choice < special.size() ? (random & f.sign()) | special.at(choice) : random & f.mask();
  }
  if (values == Values::Whole && f.mantissa != 0) return encode(type, static_cast<double>(choice));
  // Mostly odd integers, or a product over many ranks would always wrap to zero.
  if (f.mantissa == 0) return (random | (choice > 0 ? 1 : 0)) & f.mask();
  const Bits exponent = f.bias() - 2 + choice % 4;
  return (random & (f.sign() | ((Bits{1} << f.mantissa) - 1))) | exponent << f.mantissa;
}

Layout Layout::even(int ranks, int hosts) {
  Layout layout;
  for (int rank = 0; rank < ranks; ++rank) layout.hosts.push_back(rank * hosts / ranks);
  return layout;
}

bool Layout::is_split() const { return std::count(hosts.begin(), hosts.end(), hosts.front()) != size(); }

Layout Layout::subset(const std::vector<int>& ranks) const {
  Layout layout;
  for (const int rank : ranks) layout.hosts.push_back(hosts.at(rank));
  return layout;
}

Reduction::Reduction(const Layout& layout, ncclDataType_t type, Op op, std::vector<Bits> scalars)
    : type_(type), op_(op), scalars_(std::move(scalars)), group_ends_(1), values_(layout.size()) {
  std::vector<int> done;
  for (const int host : layout.hosts) {
    if (std::find(done.begin(), done.end(), host) != done.end()) continue;
    done.push_back(host);
    const int start = static_cast<int>(order_.size());
    for (int rank = 0; rank < layout.size(); ++rank) {
      if (layout.hosts[rank] == host) order_.push_back(rank);
    }
    cut(start, static_cast<int>(order_.size()) - start, group_ends_.back());
  }
  while (group_ends_.back().size() > 1) {
    const int below = static_cast<int>(group_ends_.back().size());
    cut(0, below, group_ends_.emplace_back());
  }
}

Bits Reduction::operator()(const std::vector<Bits>& inputs) {
  if (format(type_).mantissa == 0) return of_integers(inputs);
  for (std::size_t place = 0; place < order_.size(); ++place) {
    values_[place] = term(inputs[order_[place]], order_[place]);
  }
  for (const auto& ends : group_ends_) {
    int place = 0;
    for (std::size_t group = 0; group < ends.size(); ++group) {
      double total = values_[place];
      while (++place < ends[group]) total = combine(total, values_[place]);
      values_[group] = in_element(total);
    }
  }
  return encode(type_, values_[0]);
}

// Wrapping arithmetic gives the same in any order, so integers need no levels.
Bits Reduction::of_integers(const std::vector<Bits>& inputs) const {
  const Format& f = format(type_);
  const Bits flip = f.is_signed ? f.sign() : 0;  // Makes signed numbers compare as unsigned ones.
  const auto term = [&](std::size_t rank) {
    return op_ >= Op::PreMulSum ? inputs[rank] * scalars_[rank] : inputs[rank];
  };
  Bits total = term(0);
  for (std::size_t rank = 1; rank < inputs.size(); ++rank) {
    const Bits next = term(rank);
    if (op_ == Op::Prod) {
      total *= next;
    } else if (op_ == Op::Max || op_ == Op::Min) {
      if (((next ^ flip) > (total ^ flip)) == (op_ == Op::Max)) total = next;
    } else {
      total += next;
    }
  }
  total &= f.mask();
  if (op_ != Op::Avg) return total;
  if (!f.is_signed) return total / inputs.size();
  return static_cast<Bits>(sign_extend(f, total) / static_cast<std::int64_t>(inputs.size())) & f.mask();
}

double Reduction::term(Bits input, int rank) const {
  const double value = decode(type_, input);
  if (op_ == Op::Avg) return in_accumulator(value * in_accumulator(1.0 / static_cast<double>(order_.size())));
  if (op_ >= Op::PreMulSum) return in_element(in_accumulator(value * decode(type_, scalars_[rank])));
  return value;
}

double Reduction::combine(double left, double right) const {
  if (op_ == Op::Prod) return in_accumulator(left * right);
  if (op_ != Op::Max && op_ != Op::Min) return in_accumulator(left + right);
  if (std::isnan(left)) return right;
  if (std::isnan(right)) return left;
  const bool left_is_less = left == right ? std::signbit(left) : left < right;
  return left_is_less == (op_ == Op::Min) ? left : right;
}

// A double has over twice a float's precision, so one operation in double, rounded, equals that operation in float.
double Reduction::in_accumulator(double value) const {
  return type_ == ncclFloat64 ? value : static_cast<float>(value);
}

double Reduction::in_element(double value) const {
  return format(type_).bits >= 32 ? value : decode(type_, encode(type_, value));
}

}  // namespace tutti::test
