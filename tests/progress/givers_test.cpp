// A rank that only gives to a small rooted collective goes on without the receivers, as it does under NCCL.
#include <thread>

#include "harness/harness.hpp"

namespace tutti::test {
namespace {

constexpr std::array kRooted{Kind::Broadcast, Kind::Reduce, Kind::Gather, Kind::Scatter};

bool gives(const Call& call, const Member& member) {
  const bool from_root = call.kind == Kind::Broadcast || call.kind == Kind::Scatter;
  return from_root == (member.index == call.root);
}

/// The receivers make their calls only once the givers' have ended.
void give_first(Rank& rank, const Member& member, const Call& call, std::size_t times) {
  Batch batch(rank);
  for (std::size_t i = 0; i < times; ++i) batch.add(call, member);
  batch.fill();
  if (gives(call, member)) batch.enqueue_all();
  rank.barrier();
  if (!gives(call, member)) batch.enqueue_all();
  batch.check();
  rank.barrier();
}

void give_first_from_every_root(Rank& rank) {
  for (const Kind kind : kRooted) {
    for (int root = 0; root < rank.size(); ++root) {
      const Op op = std::array{Op::Sum, Op::Avg, Op::PreMulSum}.at(root % 3);
      const Call call{.kind = kind, .type = ncclFloat32, .op = op, .root = root};
      for (const std::size_t count : {1UL, 5000UL, 128 * kKiB / 4}) {
        Call sized = call;
        sized.count = count;
        give_first(rank, rank, sized, 1);
      }
    }
  }
}

TEST(Givers, GoOnWithinOneHost) {
  for (const int ranks : {2, 3, 8}) Job(Layout::even(ranks, 1), several_channels()).run(give_first_from_every_root);
}

TEST(Givers, GoOnOverLinksThatCannotCarryLines) {
  Job(Layout::even(3, 1), {{"NCCL_PROTO", "^LL128"}}).run(give_first_from_every_root);
  Job(Layout::even(3, 1), {{"NCCL_P2P_DISABLE", "1"}}).run(give_first_from_every_root);
}

TEST(Givers, GoOnAcrossEvenUnevenAndInterleavedHosts) {
  for (const Layout& layout :
       {Layout{{0, 1}}, Layout{{0, 0, 1, 1}}, Layout{{0, 0, 0, 1}}, Layout{{0, 1, 2, 0, 1, 0}}}) {
    restart_clock();
    Job(layout).run(give_first_from_every_root);
  }
}

TEST(Givers, GoOnAcrossSeveralGroupsOfOneHost) { Job(Layout::even(11, 1)).run(give_first_from_every_root); }

TEST(Givers, GoOnThroughThreeLevels) {
  if (on_gpu()) GTEST_SKIP() << "has more ranks than one GPU has streams for";
  Layout layout = Layout::even(11, 11);
  layout.hosts.insert(layout.hosts.end(), {0, 5, 10});
  Job(layout).run([](Rank& rank) {
    for (const Kind kind : kRooted)
      for (const int root : {0, 4, 10, 12, 13}) give_first(rank, rank, {.kind = kind, .count = 999, .root = root}, 1);
  });
}

/// Hosts, and NCCL_PROTO. Each pair has a way of its own to run ahead.
constexpr std::array kWays{std::pair(1, "LL128"), std::pair(1, "^LL128"), std::pair(2, "LL128")};

TEST(Givers, MayBeTwoLargeCallsOrEightSmallOnesAhead) {
  for (const auto& [hosts, protocols] : kWays) {
    for (const char* const blocks : {"1", "3", "16"}) {
      Job(Layout::even(4, hosts), {{"NCCL_MAX_CTAS", blocks}, {"NCCL_PROTO", protocols}}).run([](Rank& rank) {
        for (int lap = 0; lap < 3; ++lap) {
          for (const Kind kind : {Kind::Broadcast, Kind::Reduce}) {
            give_first(rank, rank, {.kind = kind, .count = 128 * kKiB / 4, .root = 1}, 2);
            give_first(rank, rank, {.kind = kind, .count = 32 * kKiB / 4 - 5 * lap, .root = 1}, 8);
          }
        }
      });
    }
  }
}

TEST(Givers, WaitRatherThanOverwriteWhatALateReceiverHasYetToRead) {
  for (const auto& [hosts, protocols] : kWays) {
    Job(Layout::even(4, hosts), {{"NCCL_MAX_CTAS", "16"}, {"NCCL_PROTO", protocols}}).run([](Rank& rank) {
      for (const Kind kind : kRooted) {
        Batch batch(rank, Calls(40, {.kind = kind, .count = 12'000, .root = 2}));
        batch.fill();
        if (!gives({.kind = kind, .root = 2}, rank)) std::this_thread::sleep_for(std::chrono::milliseconds(50));
        batch.enqueue_all();
        batch.check();
      }
    });
  }
}

TEST(Givers, GoOnFromWindows) {
  Job(Layout::even(2, 1)).run([](Rank& rank) {
    ncclWindow_t window = register_window(rank, 2 * kMiB);
    for (const Kind kind : kRooted) give_first(rank, rank, {.kind = kind, .count = 128 * kKiB / 4}, 1);
    NCCL_OK(ncclCommWindowDeregister(rank.comm, window));
  });
}

TEST(Givers, DoNotGetInTheWayOfSendsThatThePeerTakesInAnotherOrder) {
  for (const int hosts : {1, 2}) {
    Job(Layout::even(2, hosts)).run([](Rank& rank) {
      const auto sent = rank.array<int>({rank.index == 0 ? 7 : 0}), shared = rank.array<int>({rank.index == 0 ? 9 : 0});
      if (rank.index == 0) NCCL_OK(ncclSend(sent.data, 1, ncclInt32, 1, rank.comm, rank.stream));
      NCCL_OK(ncclBcast(shared.data, 1, ncclInt32, 0, rank.comm, rank.stream));
      if (rank.index == 1) NCCL_OK(ncclRecv(sent.data, 1, ncclInt32, 0, rank.comm, rank.stream));
      EXPECT_EQ(rank.read(sent)[0], 7);
      EXPECT_EQ(rank.read(shared)[0], 9);
    });
  }
}

/// Rank 0 gives 20 KB as a root and as a contributor.
void give(Rank& rank, Array<int> values) {
  NCCL_OK(ncclBcast(values.data, values.count, ncclInt32, 0, rank.comm, rank.stream));
  NCCL_OK(ncclReduce(values.data, values.data, values.count, ncclInt32, ncclSum, 1, rank.comm, rank.stream));
}

class Leaving : public testing::TestWithParam<int> {};

TEST_P(Leaving, AReceiverThatNeverCallsIsNoErrorForTheGiver) {
  run_as_processes(Layout::even(2, GetParam()), {}, [](Rank& rank) {
    const auto values = rank.array(std::vector<int>(5000, 3));
    if (rank.index == 1) NCCL_OK(ncclCommDestroy(std::exchange(rank.comm, nullptr)));
    rank.barrier();
    if (rank.index == 1) return;
    give(rank, values);
    EXPECT_EQ(rank.read(values).back(), 3);
    std::this_thread::sleep_for(std::chrono::milliseconds(700));  // Long enough for the watchdog to object.
    ncclResult_t state = ncclInternalError;
    NCCL_OK(ncclCommGetAsyncError(rank.comm, &state));
    EXPECT_EQ(state, ncclSuccess) << ncclGetLastError(rank.comm);
  });
}

TEST_P(Leaving, AGiverThatHasGoneHasStillGiven) {
  run_as_processes(Layout::even(2, GetParam()), {}, [](Rank& rank) {
    const auto values = rank.array(std::vector<int>(5000, rank.index == 0 ? 3 : 0));
    if (rank.index == 0) {
      give(rank, values);
      NCCL_OK(ncclCommDestroy(std::exchange(rank.comm, nullptr)));
    }
    rank.barrier();
    if (rank.index == 0) return;
    give(rank, values);
    EXPECT_EQ(rank.read(values).back(), 6);
  });
}

INSTANTIATE_TEST_SUITE_P(Hosts, Leaving, testing::Values(1, 2));

}  // namespace
}  // namespace tutti::test
