// A job whose connections break while all of its ranks live.
#include "../net/cutter.hpp"
#include "faults.hpp"

namespace tutti::test {
namespace {

/// Has all ranks repeat `step` until --resets connections have been cut.
void soak(Rank& rank, std::optional<Cutter>& cutter, std::atomic<bool>& is_done, const std::function<void(int)>& step) {
  rank.barrier();
  if (rank.index == 0) cutter.emplace(options().resets, options().seed, 20ms);
  for (int round = 0; !is_done; ++round) {
    step(round);
    rank.barrier();
    if (rank.index == 0) is_done = cutter.value().is_done();
    rank.barrier();
  }
  EXPECT_EQ(async_error(rank.comm), ncclSuccess);
}

class Heal : public testing::Test {
 protected:
  Heal() { Job::close_shared(); }
  ~Heal() override {
    EXPECT_GT(printed_.count("broke and has been restored"), 0);
    EXPECT_EQ(printed_.count("broke and has been restored"), printed_.count("\n"));
  }

  CapturedStderr printed_;
  std::optional<Cutter> cutter_;
  std::atomic<bool> is_done_ = false;
};

TEST_F(Heal, EveryCallIsRightWhileConnectionsAreReset) {
  Job(Layout::even(4, 2)).run([&](Rank& rank) {
    soak(rank, cutter_, is_done_,
         [&](int round) { verify(rank, tour(rank.size(), {round % 2 == 0 ? 5000U : 300'000U})); });
  });
}

TEST_F(Heal, GraphReplaysAreRightWhileConnectionsAreReset) {
  Job(Layout::even(4, 2)).run([&](Rank& rank) {
    Batch batch(rank, tour(rank.size(), {8, 100'000}));
    batch.fill();
    const Graph& graph = rank.capture([&] { batch.enqueue_all(); });
    soak(rank, cutter_, is_done_, [&](int round) {
      batch.fill(round);
      graph.launch(rank.stream);
      batch.check();
    });
  });
}

TEST_F(Heal, ASplitWorksAfterEveryConnectionHasBeenReset) {
  Job(Layout::even(4, 2)).run([](Rank& rank) {
    sum_rightly(rank);
    rank.barrier();
    if (rank.index == 0)
      for (const TcpEnd& end : tcp_ends()) end.cut(Cut::Reset);
    rank.barrier();
    ncclComm_t child = nullptr;
    NCCL_OK(ncclCommSplit(rank.comm, 0, 0, &child, nullptr));
    verify(rank, rank.adopt(child, {0, 1, 2, 3}), {{.count = 10}});
    sum_rightly(rank);
  });
}

}  // namespace
}  // namespace tutti::test
