// The multitree algorithm, forced, on simulated hosts.
#include <tutti/tuner.h>

#include "harness/harness.hpp"

namespace tutti::test {
namespace {

constexpr std::array kServed{Kind::AllReduce, Kind::ReduceScatter, Kind::Reduce, Kind::AllGather, Kind::Broadcast};

Variables forced(int blocks) { return {{"TUTTI_ALGO", "multitree"}, {"NCCL_MAX_CTAS", join(blocks)}}; }

Calls calls_of(int ranks, std::initializer_list<std::size_t> sizes) {
  Calls calls;
  for (const std::size_t bytes : sizes) {
    for (const Kind kind : kServed) {
      calls.push_back(varied(sized(kind, bytes, ranks), mix(bytes, calls.size())));
      calls.back().period = 61;
    }
  }
  return calls;
}

void run_forced(const Layout& layout, int blocks, const Calls& calls) {
  restart_clock();
  Job(layout, forced(blocks)).run([&](Rank& rank) {
    for (const Kind kind : kServed) {
      tuttiChoice_t choice{};
      NCCL_OK(tuttiCommExplain(rank.comm, name(kind), 1000, ncclFloat32, &choice));
      EXPECT_STREQ(choice.algorithm, "multitree");
    }
    verify(rank, calls);
  });
}

TEST(LayoutsOfTrees, UnequalInterleavedHostsGetTheSameBits) {
  run_forced({{2, 0, 1, 2, 0, 1, 2}}, 16, calls_of(7, {8, 333, 70'001, 2'400'007}));
}

TEST(LayoutsOfTrees, EveryTypeAndOperationDoes) {
  Calls calls;
  for (const ncclDataType_t type : kTypes)
    for (const Op op : kOps)
      calls.push_back(varied({.count = 5001, .type = type, .op = op, .values = Values::Extreme}, calls.size()));
  run_forced(Layout::even(6, 3), 2, calls);
}

/// Each channel takes more tiles than it has carry buffers.
TEST(LayoutsOfTrees, BuffersAreReusedWithinACall) { run_forced(Layout::even(3, 3), 2, calls_of(3, {3'000'001})); }

TEST(LayoutsOfTrees, TilesClimbTwoLevels) {
  run_forced({{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9}}, 2, calls_of(11, {100, 3'000'001}));
}

TEST(LayoutsOfTrees, TilesClimbThreeLevels) {
  if (on_gpu()) GTEST_SKIP() << "too many ranks for one GPU";
  run_forced(Layout::even(65, 65), 2, calls_of(65, {600'001}));
}

/// Under a cap, a block takes several channels. A small all-to-all goes by the levels, which share their counters.
TEST(LayoutsOfTrees, TakeTurnsWithOtherAlgorithmsInAGraph) {
  ncclCollConfig_t capped = NCCL_COLLCONFIG_INITIALIZER;
  capped.maxCTAs = 3;
  Calls calls;
  for (Call call : calls_of(6, {500'000, 4000})) {
    if (calls.size() % 4 == 0) call.config = &capped;
    calls.insert(calls.end(), {call, {.kind = Kind::AlltoAll, .count = 3}});
  }
  Job(Layout::even(6, 3), forced(4)).run([&](Rank& rank) {
    Batch batch(rank, calls);
    const Graph& graph = rank.capture([&] { batch.enqueue_all(); });
    for (int replay = 0; replay < 3; ++replay) {
      batch.fill(replay);
      graph.launch(rank.stream);
      batch.check();
    }
  });
}

}  // namespace
}  // namespace tutti::test
