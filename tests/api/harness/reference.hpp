// What a reduction must give, one element at a time. It shares no code with the library.
#pragma once
#include <nccl.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace tutti::test {

/// One element, in the low bytes.
using Bits = std::uint64_t;

inline constexpr std::array kTypes{ncclInt8,    ncclUint8,   ncclInt32,   ncclUint32,   ncclInt64,      ncclUint64,
                                   ncclFloat16, ncclFloat32, ncclFloat64, ncclBfloat16, ncclFloat8e4m3, ncclFloat8e5m2};

/// The built-in ones have NCCL's numbers.
enum class Op { Sum, Prod, Max, Min, Avg, PreMulSum, PreMulSumOnDevice };
inline constexpr std::array kOps{Op::Sum, Op::Prod, Op::Max, Op::Min, Op::Avg, Op::PreMulSum, Op::PreMulSumOnDevice};

enum class Values {
  Ordinary,  ///< Floats near 1 with every mantissa bit random, so that any other order or rounding shows.
  Extreme,   ///< Any bits, and often a zero, a subnormal, the largest number, an infinity or a NaN.
  Whole,     ///< Floats from 0 to 15, whose sum on up to 16 ranks is the same in any order.
};

const char* name(ncclDataType_t type);
const char* name(Op op);
std::size_t size_of(ncclDataType_t type);
bool is_nan(ncclDataType_t type, Bits bits);
std::string show(ncclDataType_t type, Bits bits);

/// For float types. `encode` rounds to nearest even, and saturates fp8.
double decode(ncclDataType_t type, Bits bits);
Bits encode(ncclDataType_t type, double value);

/// A well-mixed function of both arguments.
std::uint64_t mix(std::uint64_t seed, std::uint64_t salt);
Bits sample(ncclDataType_t type, Values values, std::uint64_t random);

/// Which simulated host each rank is on.
struct Layout {
  std::vector<int> hosts;

  /// Consecutive ranks share a host.
  static Layout even(int ranks, int hosts);
  int size() const { return static_cast<int>(hosts.size()); }
  bool is_split() const;
  /// The layout of a communicator made of `ranks`, in that order.
  Layout subset(const std::vector<int>& ranks) const;
};

class Reduction {
 public:
  /// `scalars` has one for each rank, and matters only to PreMulSum.
  Reduction(const Layout& layout, ncclDataType_t type, Op op, std::vector<Bits> scalars = {});

  /// `inputs` has one for each rank.
  Bits operator()(const std::vector<Bits>& inputs);

 private:
  Bits of_integers(const std::vector<Bits>& inputs) const;
  double term(Bits input, int rank) const;
  double combine(double left, double right) const;
  double in_accumulator(double value) const;
  double in_element(double value) const;

  ncclDataType_t type_;
  Op op_;
  std::vector<Bits> scalars_;
  std::vector<int> order_;                    ///< The ranks, by host.
  std::vector<std::vector<int>> group_ends_;  ///< For each level, where its groups end in the list from the one below.
  std::vector<double> values_;
};

}  // namespace tutti::test
