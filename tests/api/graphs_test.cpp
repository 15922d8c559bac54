// CUDA graphs and streams.
#include <tutti/tuner.h>

#include "harness/harness.hpp"

namespace tutti::test {
namespace {

using namespace std::string_literals;

constexpr std::chrono::milliseconds kLongerThanACall{10};

void add_up(const Rank& rank, Array<int> values, cudaStream_t stream) {
  NCCL_OK(ncclAllReduce(values.data, values.data, values.count, ncclInt32, ncclSum, rank.comm, stream));
}

void broadcast(const Rank& rank, Array<int> from, Array<int> to, cudaStream_t stream) {
  NCCL_OK(ncclBroadcast(from.data, to.data, from.count, ncclInt32, 0, rank.comm, stream));
}

TEST(Graphs, ReplayWithNewDataBetweenEagerCalls) {
  SKIP_WITHOUT_GPU();
  for (const int ranks : job_sizes({1, 2, 3, 8})) {
    Job::shared(ranks).run([](Rank& rank) {
      Batch captured(rank, tour(rank.size(), {8, 5000, 150'000, kMiB}));
      captured.keep();
      const Graph& graph = rank.capture([&] { captured.enqueue_all(); });
      for (std::size_t replay = 0; replay < 4; ++replay) {
        captured.fill(replay);
        graph.launch(rank.stream);
        verify(rank, Calls(replay, {.count = 100}));  // Odd and even numbers of calls come between replays.
        captured.check();
      }
    });
  }
}

TEST(Graphs, AFirstUseMayBeCaptured) {
  SKIP_WITHOUT_GPU();
  Job().run([](Rank& rank) {
    Batch batch(rank, tour(rank.size()));
    const Graph& graph = rank.capture([&] { batch.enqueue_all(); });
    for (int replay = 0; replay < 2; ++replay) {
      batch.fill(replay);
      graph.launch(rank.stream);
      batch.check();
    }
  });
}

TEST(Graphs, ReplayInAnyOrderAndCapturingRunsNothing) {
  SKIP_WITHOUT_GPU();
  Job::shared().run([](Rank& rank) {
    Batch first(rank, {{.count = 100}});
    first.keep();
    Batch second(rank, {{.kind = Kind::Shift, .count = 70'000, .root = 1}, {.kind = Kind::AllGather, .count = 9}});
    second.keep();
    const auto untouched = rank.array<int>({1});
    rank.capture([&] { add_up(rank, untouched, rank.stream); });
    const Graph& early = rank.capture([&] { first.enqueue_all(); });
    const Graph& late = rank.capture([&] { second.enqueue_all(); });
    first.fill();
    second.fill();
    for (const Graph* graph : {&late, &late, &early, &late, &early, &early}) graph->launch(rank.stream);
    first.check();
    second.check();
    EXPECT_EQ(rank.read(untouched)[0], 1);
  });
}

TEST(Graphs, AGroupOfSmallCollectivesIsOneKernel) {
  SKIP_WITHOUT_GPU();
  Job::shared().run([](Rank& rank) {
    Calls calls = tour(rank.size(), {64, 1000});
    std::erase_if(calls, [&](const Call& call) {
      tuttiChoice_t choice{""};
      if (call.kind != Kind::Shift)
        NCCL_OK(tuttiCommExplain(rank.comm, name(call.kind), call.count, call.type, &choice));
      return call.kind == Kind::Shift || choice.algorithm == "tree"s || choice.algorithm == "pairs"s ||
             choice.algorithm == "rails"s || choice.algorithm == "hub"s;  // Those go through rings.
    });
    Batch batch(rank, calls);
    const Graph& graph = rank.capture([&] { grouped([&] { batch.enqueue_all(); }); });
    EXPECT_EQ(graph.kernels, 1);
    batch.fill();
    graph.launch(rank.stream);
    batch.check();
  });
}

TEST(Graphs, AGroupTooLongForAKernelsArgumentsReplays) {
  SKIP_WITHOUT_GPU();
  Job::shared().run([](Rank& rank) {
    Calls calls;
    for (int i = 0; i < 1200; ++i)
      calls.push_back({.kind = i % 4 == 0 ? Kind::AllReduce : Kind::Shift, .count = 5, .root = i});
    Batch batch(rank, calls);
    batch.keep();
    const Graph& graph = rank.capture([&] { grouped([&] { batch.enqueue_all(); }); });
    for (int replay = 0; replay < 2; ++replay) {
      verify(rank, calls);  // These must not reuse the space in which the graph's calls are described.
      batch.fill(replay);
      graph.launch(rank.stream);
      batch.check();
    }
  });
}

// In each of these the second call reads what the first writes, and only the communicator orders the two.
class Streams : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_GPU(); }

  using Steps = std::function<void(Rank&, const Action& first, const std::function<void(cudaStream_t)>& second)>;

  static void expect_order(const Steps& steps) {
    Job::shared().run([&](Rank& rank) {
      const auto sum = rank.array<int>({1});
      const auto copy = rank.array<int>({0});
      steps(
          rank, [&] { add_up(rank, sum, rank.stream); }, [&](cudaStream_t on) { broadcast(rank, sum, copy, on); });
      device().wait(rank.other_stream());
      EXPECT_EQ(rank.read(copy)[0], rank.size());
    });
  }
};

TEST_F(Streams, CallsKeepTheirOrderAcrossStreams) {
  expect_order([](Rank& rank, const auto& first, const auto& second) {
    device().delay(kLongerThanACall, rank.stream);
    first();
    second(rank.other_stream());
  });
}

TEST_F(Streams, AReplayWaitsForAnEagerCallOnAnotherStream) {
  expect_order([](Rank& rank, const auto& first, const auto& second) {
    const Graph& graph = rank.capture([&] { second(rank.stream); });
    device().delay(kLongerThanACall, rank.stream);
    first();
    graph.launch(rank.other_stream());
  });
}

TEST_F(Streams, AnEagerCallWaitsForAReplayOnAnotherStream) {
  expect_order([](Rank& rank, const auto& first, const auto& second) {
    const Graph& graph = rank.capture(first);
    device().delay(kLongerThanACall, rank.stream);
    graph.launch(rank.stream);
    second(rank.other_stream());
  });
}

TEST_F(Streams, AGroupWaitsForAllItsStreamsAndTheyForIt) {
  Job::shared().run([](Rank& rank) {
    const auto ready = rank.array<int>({1});
    const auto late = rank.array<int>({0});
    device().delay(kLongerThanACall, rank.other_stream());
    device().fill(late.data, std::byte{1}, sizeof(int), rank.other_stream());
    grouped([&] {
      add_up(rank, ready, rank.stream);
      add_up(rank, late, rank.other_stream());
    });
    device().fill(ready.data, std::byte{0}, sizeof(int), rank.other_stream());
    EXPECT_EQ(rank.read(late)[0], 0x01010101 * rank.size());
    device().wait(rank.other_stream());
    EXPECT_EQ(rank.read(ready)[0], 0);
  });
}

}  // namespace
}  // namespace tutti::test
