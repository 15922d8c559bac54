// Whatever the tuner picks, or is told to pick, the bits are those of the one reference.
#include <tutti/tuner.h>

#include <algorithm>
#include <set>

#include "algos/list.hpp"
#include "harness/harness.hpp"

namespace tutti::test {
namespace {

struct Choice {
  std::string algorithm;
  int blocks;
  bool operator==(const Choice&) const = default;
};

Choice choice_for(const Member& member, const Call& call) {
  tuttiChoice_t choice{};
  NCCL_OK(tuttiCommExplain(member.comm, name(call.kind), call.count, call.type, &choice));
  return {choice.algorithm, choice.blocks};
}

/// Adds the calls on either side of each change of choice between the counts of `low` and `high`.
void add_boundaries(const Member& member, const Call& low, const Call& high, Calls& calls) {
  if (choice_for(member, low) == choice_for(member, high)) return;
  if (high.count == low.count + 1) {
    for (const Call& call : {low, high}) calls.push_back(varied(call, mix(call.count, 0)));
    return;
  }
  Call middle = low;
  middle.count = (low.count + high.count) / 2;
  add_boundaries(member, low, middle, calls);
  add_boundaries(member, middle, high, calls);
}

Calls boundaries(const Rank& rank) {
  Calls calls;
  for (const Kind kind : kCollectives) {
    // Two buffers must fit. Doubling first finds a choice that returns at a larger size.
    for (std::size_t bytes = 1; 4 * bytes + kMiB < rank.memory.size(); bytes *= 2) {
      add_boundaries(rank, sized(kind, bytes, rank.size()), sized(kind, 2 * bytes, rank.size()), calls);
    }
  }
  return calls;
}

/// Counts at and around multiples of what a warp moves in packets (512 bytes) and in lines (448).
Calls round_the_strides(int ranks) {
  Calls calls;
  for (const Kind kind : kKinds) {
    for (const std::size_t stride : {448, 512}) {
      for (const int times : std::set{1, 2, 4, ranks, 2 * ranks, 4 * ranks}) {
        for (const int step : {-1, 0, 1}) {
          const ncclDataType_t type = std::array{ncclUint8, ncclFloat16, ncclFloat32}.at(mix(calls.size(), 0) % 3);
          const Call call{.kind = kind, .count = stride * times / size_of(type) + step, .type = type, .period = 61};
          calls.push_back(varied(call, mix(calls.size(), 1)));
        }
      }
    }
  }
  return calls;
}

TEST(Tuning, SizesEitherSideOfEveryBoundaryAreExact) {
  for (const int ranks : job_sizes({2, 4, 8})) {
    restart_clock();
    Job job(spread(ranks), several_channels());
    const Calls calls = boundaries(job[0]);
    EXPECT_FALSE(calls.empty());
    job.run([&](Rank& rank) {
      for (const Call& call : calls) ASSERT_TRUE(choice_for(rank, call) == choice_for(job[0], call)) << show(call);
    });
    job.run([&](Rank& rank) { verify(rank, calls); });
  }
}

TEST(Tuning, SizesRoundTheStridesAreExact) {
  for (const int ranks : job_sizes({2, 4, 8})) {
    const Calls calls = round_the_strides(ranks);
    Job::shared(ranks).run([&](Rank& rank) { verify(rank, calls); });
  }
}

class Forced : public testing::TestWithParam<std::string> {};

TEST_P(Forced, GivesTheSameBits) {
  for (const int ranks : job_sizes({3, 8})) {
    restart_clock();
    Job job(spread(ranks), several_channels({{"TUTTI_ALGO", GetParam()}}));
    // Enough for several rounds on every channel. The host's packets carry very little in one.
    const std::size_t largest = on_gpu() || GetParam().starts_with("staged") ? 1'200'007 : 9001;
    Calls calls = tour(ranks, {1, 333, 4096, largest / 8, largest});
    if (ranks == job_sizes({3}).front()) {
      std::ranges::copy(round_the_strides(ranks), std::back_inserter(calls));
      for (const ncclDataType_t type : kTypes) {
        for (const Op op : kOps) {
          calls.push_back(varied({.count = 3001, .type = type, .op = op, .values = Values::Extreme}, calls.size()));
        }
      }
    }
    job.run([&](Rank& rank) { verify(rank, calls); });
    const auto is_forced = [&](Kind kind) {
      return choice_for(job[0], {.kind = kind, .count = 1024}).algorithm == GetParam();
    };
    EXPECT_TRUE(GetParam().ends_with("-shot")
                    ? is_forced(Kind::AllReduce)
                    : std::ranges::any_of(kCollectives, is_forced) || job[0].layout.is_split());
  }
}

/// Those that serve plain buffers of one host. The others have tests of their own.
std::vector<std::string> forcible_names() {
  std::vector<std::string> names;
  for (const Algorithm& algorithm : kAlgorithms)
    if (algorithm.is_tunable && algorithm.name != "direct" && algorithm.name != "levels" && algorithm.name != "pairs" &&
        algorithm.name != "rails" && algorithm.name != "multitree" && algorithm.name != "copy-engine" &&
        !algorithm.uses_switch())
      names.emplace_back(algorithm.name);
  return names;
}

INSTANTIATE_TEST_SUITE_P(Tuning, Forced, testing::ValuesIn(forcible_names()), [](const auto& info) {
  std::string name = info.param;
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
});

TEST(Tuning, RanksShareAHubInHostMemory) {
  for (const int ranks : {3, 8}) {
    Job job(Layout::even(ranks, 1), several_channels({{"TUTTI_ALGO", "hub"}, {"NCCL_P2P_DISABLE", "1"}}));
    job.run([](Rank& rank) {
      Calls calls = tour(rank.size(), {1, 70'001, 1'200'007});
      for (const Op op : kOps) calls.push_back(varied({.count = 300'001, .op = op}, calls.size()));
      verify(rank, calls);
    });
  }
}

TEST(Tuning, TwoRanksTakeTwoShotsOnlyInAStagedAllReduce) {
  Job job(Layout::even(2, 1), several_channels({{"TUTTI_ALGO", "two-shot"}}));
  EXPECT_EQ(choice_for(job[0], {.count = 1024}).algorithm, "staged-two-shot");
  EXPECT_TRUE(choice_for(job[0], {.kind = Kind::Broadcast, .count = 1024}).algorithm.ends_with("one-shot"));
  job.run([](Rank& rank) { verify(rank, tour(rank.size(), {1, 333, 1'200'007})); });
}

TEST(Tuning, AProtocolOrAShapeAloneIsAPreference) {
  for (const std::string wish : {"packet", "staged", "one-shot", "two-shot", "direct"}) {
    Job job(Layout::even(3, 1), {{"TUTTI_ALGO", wish}});
    // Without a window, direct cannot apply.
    const std::string algorithm = choice_for(job[0], {.count = 1024}).algorithm;
    EXPECT_EQ(algorithm.find(wish) != std::string::npos, wish != "direct") << wish << " gave " << algorithm;
    job.run([](Rank& rank) { verify(rank, tour(rank.size(), {8, 20'000})); });
  }
}

/// Checks the cap against the tuner's word and, on a GPU, against the grids that are really launched.
void expect_blocks_within(Job& job, int cap) {
  Calls calls;
  for (const Kind kind : kKinds) calls.push_back(sized(kind, kMiB + 2, job.size()));
  for (const Kind kind : kCollectives) {
    const int blocks = choice_for(job[0], sized(kind, 1024 * kMiB, job.size())).blocks;
    EXPECT_TRUE(blocks >= 1 && blocks <= cap) << name(kind) << " takes " << blocks;
  }
  job.run([&](Rank& rank) {
    Batch batch(rank, calls);
    const Graph& graph = rank.capture([&] { batch.enqueue_all(); });
    EXPECT_LE(graph.most_blocks, cap);
    batch.fill();
    graph.launch(rank.stream);
    batch.check();
  });
}

TEST(Tuning, ThirtyTwoBlocksAreTheDefaultCap) { expect_blocks_within(Job::shared(2), 32); }

TEST(Tuning, NcclMaxCtasCapsTheBlocks) {
  for (const int cap : {1, 3}) {
    Job job(spread(), {{"NCCL_MAX_CTAS", join(cap)}});
    expect_blocks_within(job, cap);
  }
}

TEST(Tuning, MaxCtasInTheConfigCapsTheBlocks) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.maxCTAs = 2;
  Job job(spread(), [&](ncclComm_t* comm, ncclUniqueId id, int rank) {
    return ncclCommInitRankConfig(comm, options().ranks, id, rank, &config);
  });
  expect_blocks_within(job, 2);
}

TEST(Tuning, ConfigCollectivesTakeACapOfTheirOwn) {
  ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
  config.maxCTAs = 1;
  const ncclCollConfig_t defaults = NCCL_COLLCONFIG_INITIALIZER;
  Job::shared().run([&](Rank& rank) {
    Calls calls = tour(rank.size());
    std::erase_if(calls, [](const Call& call) { return call.kind == Kind::Shift; });
    for (Call& call : calls) call.config = &defaults;
    verify(rank, calls);

    for (Call& call : calls) call.config = &config;
    Batch batch(rank, calls);
    const Graph& graph = rank.capture([&] { batch.enqueue_all(); });
    EXPECT_LE(graph.most_blocks, 1);
    batch.fill();
    graph.launch(rank.stream);
    batch.check();
    verify(rank, tour(rank.size()));
  });
}

TEST(Tuning, SimulatingAGroupEstimatesItsTimeAndRunsNothing) {
  Rank& alone = Job::shared()[0];
  const auto estimate = [&](std::size_t count, int calls) {
    ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
    NCCL_OK(ncclGroupStart());
    for (int i = 0; i < calls; ++i)
      enqueue({.count = count}, alone, {alone.memory.data(), alone.memory.data()}, alone.stream);
    NCCL_OK(ncclGroupSimulateEnd(&info));
    return info.estimatedTime;
  };
  EXPECT_GT(estimate(1, 1), 0);
  EXPECT_GT(estimate(kMiB, 1), estimate(1, 1));
  EXPECT_GT(estimate(kMiB, 3), estimate(kMiB, 1));
  Job::shared().run([](Rank& rank) { verify(rank, {{.count = 10}}); });
}

}  // namespace
}  // namespace tutti::test
