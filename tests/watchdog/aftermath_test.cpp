// What is left of a communicator after its end must harm nothing.
#include <atomic>

#include "captured_stderr.hpp"
#include "faults.hpp"

namespace tutti::test {
namespace {

TEST(Aftermath, ALatePeerWritesNothingToARevokedRanksWindow) {
  if (options().hosts > 1) GTEST_SKIP() << "windows are written directly only within a host";
  const CapturedStderr printed;
  Job job(spread(2), {{"TUTTI_ALGO", "direct"}});
  job.run([&](Rank& rank) {
    register_window(rank, kMiB);
    const std::vector<int> fives(4096, 5);
    const Array<int> values = rank.array(fives);
    const auto add_up = [&] {
      ncclAllReduce(values.data, values.data, values.count, ncclInt32, ncclSum, rank.comm, rank.stream);
    };
    rank.barrier();
    if (rank.index == 0) {
      add_up();
    } else {
      std::this_thread::sleep_for(200ms);
      NCCL_OK(ncclCommRevoke(job[0].comm, NCCL_REVOKE_DEFAULT));
    }
    rank.barrier();
    rank.write(values, fives);
    rank.barrier();
    if (rank.index == 1) add_up();
    rank.barrier();
    EXPECT_EQ(rank.read(values), rank.index == 0 ? fives : std::vector<int>(fives.size(), -1));
  });
}

TEST(Aftermath, APeerThatWaitedForALateOneWritesNothingToARevokedRanksWindow) {
  if (options().hosts > 1) GTEST_SKIP() << "windows are written directly only within a host";
  const CapturedStderr printed;
  Job job(spread(3), {{"TUTTI_ALGO", "direct"}});
  std::atomic<bool> refilled = false;
  job.run([&](Rank& rank) {
    register_window(rank, kMiB);
    const std::vector<int> fives(64 << 10, 5);
    const Array<int> values = rank.array(fives);
    rank.barrier();
    if (rank.index == 2) {
      std::this_thread::sleep_for(200ms);
      NCCL_OK(ncclCommRevoke(job[0].comm, NCCL_REVOKE_DEFAULT));
      EXPECT_TRUE(eventually([&] { return refilled.load(); }));
    }
    ncclAllReduce(values.data, values.data, values.count, ncclInt32, ncclSum, rank.comm, rank.stream);
    device().wait(rank.stream);
    if (rank.index == 0) {
      rank.write(values, fives);
      refilled = true;
    }
    rank.barrier();
    EXPECT_TRUE(rank.index != 0 || rank.read(values) == fives);
  });
}

TEST(Aftermath, APeerThatWaitedForTheNetworkWritesNothingToARevokedRanksWindow) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "a rank that gives up writes to a window that a peer has read, with no order between them, by design";
#endif
  const CapturedStderr printed;
  Job job(Layout::even(4, 2), {{"TUTTI_ALGO", "direct"}});
  std::atomic<bool> refilled = false;
  job.run([&](Rank& rank) {
    register_window(rank, kMiB);
    const std::vector<int> fives(64 << 10, 5);
    const Array<int> values = rank.array(fives);
    const auto add_up = [&] {
      ncclAllReduce(values.data, values.data, values.count, ncclInt32, ncclSum, rank.comm, rank.stream);
      device().wait(rank.stream);
    };
    add_up();
    rank.barrier();
    if (rank.index == 2) {
      std::this_thread::sleep_for(200ms);
      NCCL_OK(ncclCommRevoke(job[0].comm, NCCL_REVOKE_DEFAULT));
    }
    EXPECT_TRUE(eventually([&] { return rank.index < 2 || refilled; }));
    add_up();
    if (rank.index == 0) {
      rank.write(values, fives);
      refilled = true;
    }
    rank.barrier();
    EXPECT_TRUE(rank.index != 0 || rank.read(values) == fives);
  });
}

TEST(Aftermath, AGraphReplayedAfterDestroyPoisonsItsOutputs) {
  SKIP_WITHOUT_GPU();
  Job().run([](Rank& rank) {
    const Sum sum(rank, 256);
    const Array<int> sent = rank.array<int>({1}), received = rank.array<int>({0});
    const Graph& graph = rank.capture([&] {
      NCCL_OK(sum.enqueue());
      grouped([&] {
        NCCL_OK(ncclSend(sent.data, 1, ncclInt32, (rank.index + 1) % rank.size(), rank.comm, rank.stream));
        NCCL_OK(ncclRecv(received.data, 1, ncclInt32, (rank.index + rank.size() - 1) % rank.size(), rank.comm,
                         rank.stream));
      });
    });
    graph.launch(rank.stream);
    EXPECT_EQ(rank.read(received)[0], 1);
    rank.barrier();
    NCCL_OK(ncclCommDestroy(std::exchange(rank.comm, nullptr)));
    rank.barrier();
    graph.launch(rank.stream);
    sum.expect_poisoned();
    EXPECT_EQ(rank.read(received)[0], -1);
  });
}

}  // namespace
}  // namespace tutti::test
