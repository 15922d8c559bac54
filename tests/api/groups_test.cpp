#include <numeric>
#include <thread>

#include "harness/harness.hpp"

namespace tutti::test {
namespace {

TEST(Groups, MayBeEmpty) {
  EXPECT_EQ(ncclGroupStart(), ncclSuccess);
  EXPECT_EQ(ncclGroupEnd(), ncclSuccess);
}

TEST(Groups, BelongToOneThread) {
  grouped([] { std::thread([] { EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage); }).join(); });
}

TEST(Groups, RunOnlyAtTheOutermostEnd) {
  Job::shared().run([](Rank& rank) {
    const auto value = rank.array<int>({1});
    grouped([&] {
      grouped([&] { NCCL_OK(ncclAllReduce(value.data, value.data, 1, ncclInt32, ncclSum, rank.comm, rank.stream)); });
      EXPECT_EQ(rank.read(value)[0], 1);
    });
    EXPECT_EQ(rank.read(value)[0], rank.size());
  });
}

TEST(Groups, HoldEveryKindOfCallAtAnySize) {
  for (const int ranks : job_sizes({1, 3, 8})) {
    Job::shared(ranks).run([](Rank& rank) {
      Batch batch(rank, tour(rank.size(), {8, 700'000, 5000, 0, 100'000}));
      batch.fill();
      grouped([&] { batch.enqueue_all(); });
      batch.check();
    });
  }
}

TEST(Groups, MayHoldMoreLaunchesThanAStreamQueuesForEachOfAThreadsRanks) {
  SKIP_WITHOUT_GPU();
  Job job(spread(2), {{"TUTTI_ALGO", "staged"}});
  const std::array values{job[0].array<int>({1}), job[1].array<int>({2})};
  grouped([&] {
    for (int rank = 0; rank < 2; ++rank)
      for (int call = 0; call < 3000; ++call)
        NCCL_OK(ncclAllReduce(values[rank].data, values[rank].data, 1, ncclInt32, ncclMax, job[rank].comm,
                              job[rank].stream));
  });
  EXPECT_EQ(job[0].read(values[0])[0], 2);
}

TEST(Groups, RanksNeedNotGroupCollectivesAlike) {
  Job(spread(), several_channels()).run([](Rank& rank) {
    Calls calls = tour(rank.size());
    std::erase_if(calls, [](const Call& call) { return call.kind == Kind::Shift; });
    Batch batch(rank, calls);
    batch.fill();
    const std::size_t length = 1 + 3 * rank.index;
    for (std::size_t first = 0; first < batch.size(); first += length) {
      grouped([&] {
        for (std::size_t i = first; i < std::min(first + length, batch.size()); ++i) batch.enqueue(i, rank.stream);
      });
    }
    batch.check();
  });
}

// As vLLM makes them: a Broadcast or a Reduce for each root, each of its own length.
TEST(Groups, MakeUnevenGathersAndScatters) {
  Job::shared().run([](Rank& rank) {
    Calls calls;
    for (const Kind kind : {Kind::Broadcast, Kind::Reduce}) {
      for (int root = 0; root < rank.size(); ++root) {
        calls.push_back({.kind = kind, .count = 7001UL * root, .root = root, .alignment = Alignment::PerRank});
      }
    }
    Batch batch(rank, calls);
    batch.fill();
    grouped([&] { batch.enqueue_all(); });
    batch.check();
  });
}

TEST(Groups, MixCommunicatorsStreamsCollectivesAndThousandsOfSends) {
  // Few blocks, so that one GPU can hold the kernels of both communicators of all ranks at once.
  Job(spread(), {{"NCCL_MAX_CTAS", "2"}}).run([](Rank& rank) {
    std::vector<int> reversed(rank.size());
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    ncclComm_t made = nullptr;
    NCCL_OK(ncclCommSplit(rank.comm, 0, -rank.index, &made, nullptr));
    const Member& child = rank.adopt(made, reversed);
    rank.barrier();

    Batch batch(rank);
    for (std::size_t i = 0; i < 4000; ++i) {
      const Kind kind = i % 49 == 0 ? kCollectives.at(i % kCollectives.size()) : Kind::Shift;
      const std::size_t count = i % 501 == 0 ? 50'000 : i % 23;
      batch.add(varied({.kind = kind, .count = count}, i), i % 3 == 0 ? child : rank);
    }
    batch.fill();
    grouped([&] {
      for (std::size_t i = 0; i < batch.size(); ++i) batch.enqueue(i, i % 2 == 0 ? rank.stream : rank.other_stream());
    });
    device().wait(rank.other_stream());
    batch.check();
  });
}

}  // namespace
}  // namespace tutti::test
