// The copying collectives by copy engines.
#include <tutti/tuner.h>

#include <thread>

#include "harness/harness.hpp"

namespace tutti::test {
namespace {

constexpr std::array kCopies{Kind::AllGather, Kind::Broadcast, Kind::AlltoAll, Kind::Gather, Kind::Scatter};

Variables forced() { return {{"NCCL_P2P_DISABLE", "1"}, {"TUTTI_ALGO", "copy-engine"}}; }

bool uses_engines(const Member& member, Kind kind, std::size_t bytes) {
  tuttiChoice_t choice{};
  NCCL_OK(tuttiCommExplain(member.comm, name(kind), bytes, ncclUint8, &choice));
  return std::string_view(choice.algorithm) == "copy-engine";
}

/// With reductions in between, since those use the same inboxes.
Calls copies(int ranks, const std::vector<std::size_t>& sizes) {
  Calls calls;
  for (const std::size_t bytes : sizes) {
    for (const Kind kind : kCopies) calls.push_back(varied(sized(kind, bytes, ranks, ncclUint8), calls.size()));
    calls.push_back(sized(Kind::AllReduce, 500'000, ranks));
    calls.push_back(varied(sized(Kind::AllGather, bytes, ranks, ncclUint8), calls.size()));
  }
  return calls;
}

TEST(CopyEngines, MoveEveryByteOfAnySize) {
  run_as_processes(Layout::even(3, 1), forced(), [](Rank& rank) {
    for (const Kind kind : kCopies) EXPECT_TRUE(uses_engines(rank, kind, 1));
    verify(rank, copies(rank.size(), {0, 24, 70'001, 3'500'007}));
  });
}

TEST(CopyEngines, ReplayWithNewDataBetweenEagerCalls) {
  run_as_processes(Layout::even(2, 1), forced(), [](Rank& rank) {
    Batch captured(rank, copies(rank.size(), {300, 2'200'000}));
    captured.keep();
    const Graph& graph = rank.capture([&] { captured.enqueue_all(); });
    for (std::size_t replay = 0; replay < 3; ++replay) {
      captured.fill(replay);
      graph.launch(rank.stream);
      verify(rank, Calls(replay, {.kind = Kind::AllGather, .count = 100}));
      captured.check();
    }
  });
}

TEST(CopyEngines, ARankWhoseBuffersAreInHostMemoryDoesNotWaitForItsPeer) {
  SKIP_WITHOUT_GPU();
  run_as_processes(Layout::even(2, 1), forced(), [](Rank& rank) {
    const std::size_t bytes = 8 * kMiB;
    rank.memory = {rank.allocate(bytes, rank.index == 0 ? MemoryKind::Pinned : MemoryKind::Plain).data.get(), bytes};
    Batch batch(rank, {sized(Kind::AllGather, 4'500'007, 2, ncclUint8)});
    batch.fill();
    rank.barrier();
    if (rank.index == 0) batch.enqueue(0, rank.other_stream());
    rank.barrier();
    if (rank.index == 1) batch.enqueue(0, rank.other_stream());
    device().wait(rank.other_stream());
    batch.check();
  });
}

TEST(CopyEngines, ASendOfTheSameGroupKeepsMovingWhileTheyWait) {
  run_as_processes(Layout::even(2, 1), forced(), [](Rank& rank) {
    const Array<int> gathered = rank.array(std::vector<int>(2, rank.index + 1));
    const Array<int> message = rank.array(std::vector<int>(4 * kMiB, rank.index + 1));
    const auto gather = [&] {
      NCCL_OK(ncclAllGather(gathered.data + rank.index, gathered.data, 1, ncclInt32, rank.comm, rank.stream));
    };
    if (rank.index == 0) {
      grouped([&] {
        gather();
        NCCL_OK(ncclSend(message.data, message.count, ncclInt32, 1, rank.comm, rank.stream));
      });
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(1800));
      NCCL_OK(ncclRecv(message.data, message.count, ncclInt32, 0, rank.comm, rank.stream));
      gather();
    }
    EXPECT_EQ(rank.read(gathered), (std::vector{1, 2}));
    EXPECT_TRUE(rank.read(message) == std::vector(message.count, 1));
  });
}

TEST(CopyEngines, AreNotForRanksThatShareAProcess) {
  SKIP_WITHOUT_GPU();
  Job job(Layout::even(2, 1), forced());
  EXPECT_FALSE(uses_engines(job[0], Kind::AllGather, kMiB));
}

struct Request {
  const char* copy_engines;
  const char* cta_policy;
  bool is_granted;
};

class CopyEngineSettings : public testing::TestWithParam<Request> {};
INSTANTIATE_TEST_SUITE_P(Of, CopyEngineSettings,
                         testing::Values(Request{"1", "", true}, Request{"", "2", true},
                                         Request{"", "EFFICIENCY|zero", true}, Request{"0", "ZERO", false}));

TEST_P(CopyEngineSettings, ConcernOnlyLargeCopies) {
  const Variables variables{{"NCCL_P2P_DISABLE", "1"},
                            {"TUTTI_COPY_ENGINES", GetParam().copy_engines},
                            {"NCCL_CTA_POLICY", GetParam().cta_policy}};
  run_as_processes(Layout::even(2, 1), variables, [](Rank& rank) {
    for (const Kind kind : kCopies) {
      EXPECT_EQ(uses_engines(rank, kind, kMiB), GetParam().is_granted) << name(kind);
      EXPECT_FALSE(uses_engines(rank, kind, 1024)) << name(kind);
      EXPECT_FALSE(uses_engines(rank, kind, kMiB << 14)) << name(kind);
    }
    EXPECT_FALSE(uses_engines(rank, Kind::AllReduce, kMiB));
  });
}

}  // namespace
}  // namespace tutti::test
