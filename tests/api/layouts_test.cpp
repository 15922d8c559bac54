// Ranks on several simulated hosts.
#include "harness/harness.hpp"

namespace tutti::test {
namespace {

Calls every_call(int ranks) {
  Calls calls = tour(ranks);
  for (const Kind kind : kReductions) {
    for (const ncclDataType_t type : {ncclInt8, ncclBfloat16, ncclFloat32, ncclFloat8e4m3}) {
      for (const Op op : kOps) {
        const std::size_t bytes = calls.size() % 5 == 0 ? 200'000 : 500;
        calls.push_back(varied(sized(kind, bytes, ranks, type), calls.size()));
        calls.back().op = op;
        calls.back().period = 61;
      }
    }
  }
  return calls;
}

void make_every_call(const Layout& layout) {
  const Calls calls = every_call(layout.size());
  Job(layout, several_channels()).run([&](Rank& rank) { verify(rank, calls); });
}

TEST(Layouts, TwoEqualHosts) { make_every_call(Layout::even(4, 2)); }

TEST(Layouts, UnequalHosts) { make_every_call({{0, 1, 1, 1, 2, 2}}); }

TEST(Layouts, APrimeNumberOfHosts) { make_every_call(Layout::even(10, 5)); }

TEST(Layouts, RanksInterleavedAmongHosts) { make_every_call({{2, 0, 1, 2, 0, 1, 2}}); }

TEST(Layouts, OneRankAHost) { make_every_call(Layout::even(3, 3)); }

TEST(Layouts, MoreHostsThanOneLevelHolds) { make_every_call(Layout::even(11, 11)); }

TEST(Layouts, AHostWithMoreRanksThanOneLevelHolds) { make_every_call({{0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1}}); }

TEST(Layouts, RanksThatMayShareNoMemoryCountAsHostsOfTheirOwn) {
  Job(Layout::even(3, 1), {{"NCCL_P2P_DISABLE", "1"}, {"NCCL_SHM_DISABLE", "1"}}).run([](Rank& rank) {
    rank.layout = Layout::even(3, 3);
    verify(rank, every_call(rank.size()));
  });
}

TEST(Layouts, NoLevelOverflowsAnAverage) {
  Job(Layout::even(8, 4)).run([](Rank& rank) {
    for (const std::size_t count : {1, 200'000}) {
      const std::vector<std::uint16_t> sixty_thousands(count, 0x7b53);
      const auto values = rank.array(sixty_thousands);
      NCCL_OK(ncclAllReduce(values.data, values.data, count, ncclFloat16, ncclAvg, rank.comm, rank.stream));
      EXPECT_TRUE(rank.read(values) == sixty_thousands) << count;
    }
  });
}

TEST(Layouts, ThirtyTwoHostsOfEightRanksAllReduce) {
  if (on_gpu()) GTEST_SKIP() << "too many ranks for one GPU";
  restart_clock(3);
  Job(Layout::even(256, 32)).run([](Rank& rank) {
    verify(rank, {{.count = 100, .type = ncclBfloat16, .period = 13}, {.count = 40'001, .op = Op::Avg, .period = 13}});
  });
}

}  // namespace
}  // namespace tutti::test
