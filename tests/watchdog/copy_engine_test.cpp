// Copy engines cannot see a fault, and nor can the stream waits between their copies.
#include "faults.hpp"

namespace tutti::test {
namespace {

constexpr std::size_t kShard = 600'000;

class CopyEngineFaults : public testing::Test {
 protected:
  static Array<int> ones(Rank& rank) { return rank.array(std::vector<int>(2 * kShard, 1)); }

  static void gather(const Rank& rank, Array<int> values, std::size_t count = kShard) {
    ncclAllGather(values.data + rank.index * count, values.data, count, ncclInt32, rank.comm, rank.stream);
  }

  static bool is_poisoned(Rank& rank, Array<int> values) { return rank.read(values) == std::vector(values.count, -1); }

  static void run(const Body& body) {
    printed_by_processes(Layout::even(2, 1), {{"NCCL_P2P_DISABLE", "1"}, {"TUTTI_COPY_ENGINES", "1"}}, body);
  }
};

TEST_F(CopyEngineFaults, ACallThatAPeerAbandonsIsPoisoned) {
  run([](Rank& rank) {
    const Array<int> values = ones(rank);
    rank.barrier();
    if (rank.index == 1) return abort_comm(rank);
    gather(rank, values);
    expect_fault(rank, ncclRemoteError, {"rank 1"});
    EXPECT_TRUE(is_poisoned(rank, values));
  });
}

TEST_F(CopyEngineFaults, SignalsThatAPeerGaveAfterItWasRevokedCountForNothing) {
  run([](Rank& rank) {
    const Array<int> values = ones(rank);
    rank.barrier();
    if (rank.index == 1) {
      const std::jthread revoker([&] {
        std::this_thread::sleep_for(300ms);
        ncclCommRevoke(rank.comm, NCCL_REVOKE_DEFAULT);
      });
      gather(rank, values);
    }
    rank.barrier();
    if (rank.index == 0) {
      gather(rank, values);
      expect_fault(rank, ncclRemoteError, {"rank 1"});
    }
    EXPECT_TRUE(is_poisoned(rank, values));
    rank.barrier();
  });
}

TEST_F(CopyEngineFaults, APeerThatAbortsOnceItsCallIsCompleteSpoilsNothing) {
  run([](Rank& rank) {
    const Array<int> values = ones(rank);
    gather(rank, values);
    EXPECT_TRUE(rank.read(values) == std::vector(values.count, 1));
    abort_comm(rank);
  });
}

TEST_F(CopyEngineFaults, AMismatchIsReported) {
  run([](Rank& rank) {
    gather(rank, ones(rank), rank.index == 0 ? kShard : 50'000);
    expect_fault(rank, ncclInvalidUsage, {"AllGather(600000", "AllGather(50000"});
  });
}

TEST_F(CopyEngineFaults, AGraphReplayedAfterDestroyPoisonsItsOutput) {
  SKIP_WITHOUT_GPU();
  run([](Rank& rank) {
    const Sum sum(rank, 256);
    const Array<int> values = ones(rank);
    const Graph& graph = rank.capture([&] {
      NCCL_OK(sum.enqueue());
      gather(rank, values);
    });
    graph.launch(rank.stream);
    sum.expect_right();
    rank.barrier();
    NCCL_OK(ncclCommDestroy(std::exchange(rank.comm, nullptr)));
    rank.barrier();
    graph.launch(rank.stream);
    EXPECT_TRUE(is_poisoned(rank, values));
  });
}

}  // namespace
}  // namespace tutti::test
