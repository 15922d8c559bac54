// Float sums and averages keep the bits that they were released with.
//
// Inputs repeat, so every result must repeat too. One digest of a period then stands for every collective and size.
#include <algorithm>
#include <cstring>

#include "digests.hpp"
#include "harness/harness.hpp"

namespace tutti::test {
namespace {

using Bytes = std::vector<char>;

constexpr std::size_t kPeriod = 251;  // Elements. A prime divides no tile or shard.

struct FloatType {
  std::string_view name;
  ncclDataType_t type;
  int exponent_bits;
  int mantissa_bits;

  std::size_t bytes() const { return (1 + exponent_bits + mantissa_bits) / 8; }
};

constexpr std::array kFloatTypes{
    FloatType{"float64", ncclFloat64, 11, 52},     FloatType{"float32", ncclFloat32, 8, 23},
    FloatType{"float16", ncclFloat16, 5, 10},      FloatType{"bfloat16", ncclBfloat16, 8, 7},
    FloatType{"float8e5m2", ncclFloat8e5m2, 5, 2}, FloatType{"float8e4m3", ncclFloat8e4m3, 4, 3},
};

/// FNV-1a. It also draws the inputs, so that the digests depend on nothing outside this file.
std::uint64_t digest(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

std::uint64_t draw(std::size_t element, int salt) {
  const std::uint64_t hash = digest(join(element, ' ', salt, " is drawn"));
  return hash ^ (hash >> 32);
}

/// Numbers below 1 with random mantissas. In every other element, two ranks hold a large number and its negative
/// instead. That rounds away whatever is added between the two, even in an accumulator wider than the type.
std::uint64_t input(const FloatType& type, std::size_t element, int rank, int ranks) {
  const std::uint64_t bias = (1 << (type.exponent_bits - 1)) - 1;
  const std::uint64_t sign = std::uint64_t{1} << (type.exponent_bits + type.mantissa_bits);
  const auto number = [&](std::uint64_t random, std::uint64_t exponent) {
    return (random & (sign | ((std::uint64_t{1} << type.mantissa_bits) - 1))) | exponent << type.mantissa_bits;
  };
  const int first = static_cast<int>(draw(element, -1) % ranks);
  const int second = static_cast<int>((first + 1 + draw(element, -2) % (ranks - 1)) % ranks);
  if (element % 2 == 1 && (rank == first || rank == second))
    return number(draw(element, -3), bias + std::min<std::uint64_t>(bias, 16)) ^ (rank == first ? sign : 0);
  return number(draw(element, rank), bias - 1 - draw(element, rank + ranks) % std::min<std::uint64_t>(bias, 14));
}

Bytes input_period(const FloatType& type, int rank, int ranks) {
  Bytes period(kPeriod * type.bytes());
  for (std::size_t element = 0; element < kPeriod; ++element) {
    const std::uint64_t bits = input(type, element, rank, ranks);
    std::memcpy(&period[element * type.bytes()], &bits, type.bytes());
  }
  return period;
}

Bytes repeated(const Bytes& period, std::size_t bytes) {
  Bytes whole;
  while (whole.size() < bytes) whole.insert(whole.end(), period.begin(), period.end());
  whole.resize(bytes);
  return whole;
}

struct Reducing {
  Kind kind;
  FloatType type;
  Op op;
  std::size_t bytes;      ///< Of each rank's input, roughly.
  bool reversed = false;  ///< The last rank gets the first one's input, and so on.
};

/// Each whole result that the call leaves: one on every rank, one on the root, or one in shards.
std::vector<Bytes> results_of(Job& job, const Reducing& reducing) {
  const int ranks = job.size();
  const std::size_t element_bytes = reducing.type.bytes();
  const std::size_t shard = std::max(reducing.bytes / element_bytes, kPeriod) / ranks + 1;
  const Call call{.kind = reducing.kind,
                  .count = reducing.kind == Kind::ReduceScatter ? shard : shard * ranks,
                  .type = reducing.type.type,
                  .op = reducing.op,
                  .root = ranks / 2};
  std::vector<Bytes> outputs(ranks);
  job.run([&](Rank& rank) {
    const Bytes period = input_period(reducing.type, reducing.reversed ? ranks - 1 - rank.index : rank.index, ranks);
    const auto in = rank.array(repeated(period, shard * ranks * element_bytes));
    const auto out = rank.array(Bytes(call.count * element_bytes));
    enqueue(call, rank, {reinterpret_cast<std::byte*>(in.data), reinterpret_cast<std::byte*>(out.data)}, rank.stream);
    outputs[rank.index] = rank.read(out);
  });
  if (call.kind == Kind::AllReduce) return outputs;
  if (call.kind == Kind::Reduce) return {outputs[call.root]};
  Bytes whole;
  for (const Bytes& output : outputs) whole.insert(whole.end(), output.begin(), output.end());
  return {whole};
}

/// The digest of the period that all of the call's results repeat.
std::uint64_t digest_of(Job& job, const Reducing& reducing) {
  const std::vector<Bytes> results = results_of(job, reducing);
  const Bytes period(results[0].data(), results[0].data() + kPeriod * reducing.type.bytes());
  const Bytes whole = repeated(period, results[0].size());
  for (const Bytes& result : results)
    EXPECT_TRUE(std::string_view(result.data(), result.size()) == std::string_view(whole.data(), whole.size()))
        << "equal inputs gave other bits at another offset, or on another rank";
  return digest({period.data(), period.size()});
}

Layout layout_of(std::string_view hosts) { return {{hosts.begin(), hosts.end()}}; }

std::vector<std::size_t> sizes() {
  if (on_gpu()) return {0, 40 * kKiB, 400 * kKiB, 8 * kMiB};
  return {0, 400 * kKiB};
}

void expect_released_bits(Job& job, const FloatType& type, Op op, std::uint64_t released) {
  for (const Kind kind : kReductions) {
    for (const std::size_t bytes : sizes()) {
      SCOPED_TRACE(join(name(kind), ", ", name(op), ", ", type.name, ", about ", bytes, " bytes"));
      EXPECT_EQ(digest_of(job, {kind, type, op, bytes}), released);
    }
  }
}

class ReleasedBits : public testing::TestWithParam<const char*> {};

TEST_P(ReleasedBits, AreKeptBySumsAndAverages) {
  const std::string_view hosts = GetParam();
  Job job(layout_of(hosts), several_channels());
  for (const FloatType& type : kFloatTypes) {
    restart_clock();
    const auto* const released = std::ranges::find_if(
        kReleasedDigests, [&](const ReleasedDigest& row) { return row.hosts == hosts && row.type == type.name; });
    if (released == std::end(kReleasedDigests)) {
      ADD_FAILURE() << join("digests.hpp lacks {\"", hosts, "\", \"", type.name, "\", ", std::hex, std::showbase,
                            digest_of(job, {Kind::AllReduce, type, Op::Sum, 0}), ", ",
                            digest_of(job, {Kind::AllReduce, type, Op::Avg, 0}), "},");
      continue;
    }
    expect_released_bits(job, type, Op::Sum, released->sum);
    expect_released_bits(job, type, Op::Avg, released->average);
  }
}

constexpr std::array kOneHost{"aaa", "aaaaaaaa", "aaaaaaaaa", "aaaaaaaaaaaa"};
constexpr std::array kEvenHosts{"abc", "aaaabbbb", "aaabbbccc", "aaaaaabbbbbb", "abcdefghijkl"};
constexpr std::array kUnevenHosts{"abb", "aaaaabbb", "abcabcaba", "aaaaaaaaaabb"};
const auto by_hosts = [](const auto& test) { return std::string(test.param); };
INSTANTIATE_TEST_SUITE_P(OneHost, ReleasedBits, testing::ValuesIn(kOneHost), by_hosts);
INSTANTIATE_TEST_SUITE_P(EvenHosts, ReleasedBits, testing::ValuesIn(kEvenHosts), by_hosts);
INSTANTIATE_TEST_SUITE_P(UnevenHosts, ReleasedBits, testing::ValuesIn(kUnevenHosts), by_hosts);

TEST(ReleasedInputs, GiveOtherBitsInAnotherOrder) {
  Job job(layout_of("aaa"));
  for (const FloatType& type : kFloatTypes) {
    if (type.type == ncclFloat8e4m3) continue;  // Its sums are exact in fp32, so only the levels' rounding shows.
    for (const Op op : {Op::Sum, Op::Avg})
      EXPECT_NE(digest_of(job, {Kind::AllReduce, type, op, 0}), digest_of(job, {Kind::AllReduce, type, op, 0, true}))
          << type.name << ' ' << name(op);
  }
}

}  // namespace
}  // namespace tutti::test
