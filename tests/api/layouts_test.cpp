// Ranks on several simulated hosts.
#include <tutti/tuner.h>

#include <algorithm>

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

TEST(Layouts, AnAllToAllAlongRailsMovesEveryByte) {
  for (const Layout& layout : {Layout::even(4, 2), Layout::even(9, 3), Layout::even(18, 9)}) {
    restart_clock();
    Job(layout, several_channels({{"TUTTI_ALGO", "rails"}})).run([](Rank& rank) {
      Calls calls;
      for (const std::size_t count : {1, 449, 5'001, 32 << 10}) {
        tuttiChoice_t choice{};
        NCCL_OK(tuttiCommExplain(rank.comm, "AlltoAll", count, ncclUint8, &choice));
        EXPECT_STREQ(choice.algorithm, "rails");
        calls.push_back(varied({.kind = Kind::AlltoAll, .count = count, .type = ncclUint8}, calls.size()));
        calls.push_back({.kind = Kind::Gather, .count = 100, .root = 1});  // It keeps its parts in the same place.
      }
      verify(rank, calls);
    });
  }
}

class ForcedAcrossLevels : public testing::TestWithParam<std::string> {
 protected:
  /// Small calls of every kind, and ones that keep several tiles in flight on each channel. The host's packets carry
  /// very little in a tile.
  static void make_calls(const Layout& layout) {
    const bool has_large_tiles = on_gpu() || !(GetParam().starts_with("line") || GetParam().starts_with("packet"));
    Calls calls = tour(layout.size(), {1, 333, 5000});
    for (const Kind kind : {Kind::AllReduce, Kind::ReduceScatter, Kind::Reduce, Kind::AllGather, Kind::Broadcast})
      calls.push_back(varied(sized(kind, has_large_tiles ? 2'400'007 : 20'011, layout.size()), calls.size()));
    for (Call& call : calls) {
      call.period = 61;
      if (call.alignment == Alignment::PerRank && GetParam() == "direct") call.alignment = Alignment::Alike;
    }
    restart_clock();
    Job(layout, {{"TUTTI_ALGO", GetParam()}, {"NCCL_MAX_CTAS", "2"}}).run([&](Rank& rank) {
      if (GetParam() == "direct") return make_calls_in_a_window(rank, calls);
      tuttiChoice_t choice{};
      NCCL_OK(tuttiCommExplain(rank.comm, "AllReduce", 1000, ncclFloat32, &choice));
      EXPECT_EQ(choice.algorithm, GetParam());
      verify(rank, calls);
    });
  }

 private:
  static void make_calls_in_a_window(Rank& rank, const Calls& calls) {
    register_window(rank, 8 * kMiB);
    rank.barrier();
    verify(rank, calls);
    rank.barrier();
  }
};

TEST_P(ForcedAcrossLevels, GivesTheSameBitsOnOneHost) { make_calls(Layout::even(10, 1)); }

TEST_P(ForcedAcrossLevels, GivesTheSameBitsOnUnequalInterleavedHosts) { make_calls({{2, 0, 1, 2, 0, 1, 2}}); }

TEST_P(ForcedAcrossLevels, GivesTheSameBitsThroughThreeLevels) { make_calls({{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9}}); }

INSTANTIATE_TEST_SUITE_P(Layouts, ForcedAcrossLevels,
                         testing::Values("packet-one-shot", "line-one-shot", "line-two-shot", "staged-one-shot",
                                         "staged-two-shot", "direct"),
                         [](const auto& info) {
                           std::string name = info.param;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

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
