// Sequences of life-cycle calls that NCCL accepts, and that frameworks make.
#include <thread>
#include <utility>

#include "harness/harness.hpp"
#include "non_blocking.hpp"

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

constexpr int kUnknownFlag = 0x100;

void try_out(Rank& rank, ncclComm_t made, const std::vector<int>& members) {
  verify(rank, rank.adopt(made, members), {{.count = 100}});
}

ncclComm_t without(int excluded, ncclComm_t parent, int flags) {
  ncclComm_t made = nullptr;
  NCCL_OK(settle(ncclCommShrink(parent, &excluded, 1, &made, nullptr, flags), parent));
  return made;
}

/// The layout of `old` after it has grown by one rank, which has no NCCL_HOSTID.
Layout plus_one(Layout old) {
  old.hosts.push_back(old.is_split() ? -1 : 0);
  return old;
}

TEST(LifeCycle, AShrinkThatAbortsAWaitingCallLetsTheParentBeFinalized) {
  for (const bool blocking : {true, false}) {
    const auto job = make_job(spread(3), blocking);
    job->run([](Rank& rank) {
      const auto value = rank.array<int>({1});
      rank.barrier();
      if (rank.index != 2) {
        std::jthread caller(
            [&] { ncclAllReduce(value.data, value.data, 1, ncclInt32, ncclSum, rank.comm, rank.stream); });
        if (on_gpu())
          caller.join();
        else
          std::this_thread::sleep_for(500ms);  // On the host, the call itself waits.
        ncclComm_t made = without(2, rank.comm, NCCL_SHRINK_ABORT);
        caller = {};
        EXPECT_EQ(rank.read(value)[0], -1);
        EXPECT_EQ(async_error(rank.comm), ncclSuccess);
        NCCL_OK(settle(ncclCommFinalize(rank.comm), rank.comm));
        NCCL_OK(ncclCommDestroy(std::exchange(rank.comm, nullptr)));
        try_out(rank, made, {0, 1});
      }
      rank.barrier();
    });
  }
}

TEST(LifeCycle, AShrinkWithNothingToAbortLeavesTheParentWorking) {
  Job(spread(3)).run([](Rank& rank) {
    verify(rank, {{.count = 100}});
    rank.barrier();
    if (rank.index != 0) try_out(rank, without(0, rank.comm, NCCL_SHRINK_ABORT), {1, 2});
    rank.barrier();
    verify(rank, {{.count = 100}});
    NCCL_OK(ncclCommFinalize(rank.comm));
  });
}

TEST(LifeCycle, UnknownFlagsAndRepeatedExclusionsAreIgnored) {
  Job(spread(4)).run([](Rank& rank) {
    NCCL_OK(ncclCommSuspend(rank.comm, kUnknownFlag));
    verify(rank, {{.count = 100}});
    rank.barrier();
    if (rank.index % 2 == 0) return;
    std::array excluded{2, 0, 2};
    ncclComm_t made = nullptr;
    NCCL_OK(ncclCommShrink(rank.comm, excluded.data(), 3, &made, nullptr, kUnknownFlag));
    try_out(rank, made, {1, 3});
  });
}

TEST(LifeCycle, InitAllOfNoDevicesMakesNothing) {
  ncclComm_t made = nullptr;
  EXPECT_EQ(ncclCommInitAll(&made, 0, nullptr), ncclSuccess);
  EXPECT_EQ(made, nullptr);
}

TEST(LifeCycle, ARankWithoutAColourNeedsNoValidConfig) {
  Job(spread(1)).run([](Rank& rank) {
    ncclConfig_t unset{};
    ncclComm_t made = rank.comm;
    NCCL_OK(ncclCommSplit(rank.comm, NCCL_SPLIT_NOCOLOR, 0, &made, &unset));
    EXPECT_EQ(made, nullptr);
  });
}

TEST(LifeCycle, OnlyTheNewRankNeedsToPassTheIdOfAGrow) {
  Job old(spread(2));
  // The second grow must not take the id of the first.
  for (const int maker : {0, 1}) {
    ncclUniqueId id;
    NCCL_OK(ncclCommGetUniqueId(old[maker].comm, &id));
    Job(plus_one(old[0].layout), std::vector<ncclComm_t>(3)).run([&](Rank& rank) {
      NCCL_OK(rank.index < 2 ? ncclCommGrow(old[rank.index].comm, 3, nullptr, -1, &rank.comm, nullptr)
                             : ncclCommGrow(nullptr, 3, &id, 2, &rank.comm, nullptr));
      rank.barrier();
      verify(rank, {{.count = 100}});
    });
  }
  old.run([](Rank& rank) {
    ncclComm_t made = nullptr;
    EXPECT_EQ(ncclCommGrow(rank.comm, 3, nullptr, -1, &made, nullptr), ncclInvalidArgument);
  });
}

TEST(LifeCycle, ANonBlockingGrowHandsOutTheChildAtOnceAndLeavesTheParentInUse) {
  const auto old = make_job(spread(2), false);
  ncclUniqueId id;
  NCCL_OK(ncclCommGetUniqueId((*old)[0].comm, &id));
  std::vector<ncclComm_t> made(3);
  old->run([&](Rank& rank) {
    EXPECT_EQ(ncclCommGrow(rank.comm, 3, nullptr, -1, &made[rank.index], nullptr), ncclInProgress);
    EXPECT_EQ(async_error(made[rank.index]), ncclInProgress);
    const auto value = rank.array<int>({1});
    NCCL_OK(ncclAllReduce(value.data, value.data, 1, ncclInt32, ncclSum, rank.comm, rank.stream));
    EXPECT_EQ(rank.read(value)[0], 2);
  });
  NCCL_OK(ncclCommGrow(nullptr, 3, &id, 2, &made[2], nullptr));
  NCCL_OK(settle(ncclInProgress, made[0]));
  NCCL_OK(settle(ncclInProgress, (*old)[1].comm));
  Job(plus_one((*old)[0].layout), made).run([](Rank& rank) { verify(rank, {{.count = 100}}); });
}

TEST(LifeCycle, ARevokedCommunicatorCanGrow) {
  const auto old = make_job(spread(2), false);
  ncclUniqueId id;
  for (const int rank : {0, 1}) NCCL_OK(settle(ncclCommRevoke((*old)[rank].comm, 0), (*old)[rank].comm));
  NCCL_OK(ncclCommGetUniqueId((*old)[0].comm, &id));
  std::vector<ncclComm_t> made(3);
  for (const int rank : {0, 1})
    EXPECT_EQ(ncclCommGrow((*old)[rank].comm, 3, nullptr, -1, &made[rank], nullptr), ncclInProgress);
  NCCL_OK(ncclCommGrow(nullptr, 3, &id, 2, &made[2], nullptr));
  for (const int rank : {0, 1})
    for (ncclComm_t comm : {made[rank], (*old)[rank].comm}) NCCL_OK(settle(ncclInProgress, comm));
  Job(plus_one((*old)[0].layout), made).run([](Rank& rank) { verify(rank, {{.count = 100}}); });
}

/// A program may free the place for the child's handle as soon as the abort has returned.
TEST(LifeCycle, NoChildIsHandedOutAfterItsParentsAbort) {
  for (int delay = 0; delay < 40; ++delay) {
    const auto job = make_job(Layout::even(1, 1), false);
    ncclComm_t parent = std::exchange((*job)[0].comm, nullptr), child = nullptr;
    EXPECT_EQ(ncclCommSplit(parent, 0, 0, &child, nullptr), ncclInProgress);
    std::this_thread::sleep_for(std::chrono::microseconds(25 * delay));
    NCCL_OK(ncclCommAbort(parent));
    ncclComm_t at_the_abort = child;
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
    EXPECT_EQ(child, at_the_abort);
    NCCL_OK(ncclCommAbort(child));
  }
}

TEST(LifeCycle, ARevokeEndsAnInitInProgress) {
  ncclUniqueId id;
  NCCL_OK(ncclGetUniqueId(&id));
  ncclConfig_t config = non_blocking();
  ncclComm_t comm = nullptr;
  ASSERT_EQ(ncclCommInitRankConfig(&comm, 2, id, 0, &config), ncclInProgress);
  NCCL_OK(settle(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT), comm));
  NCCL_OK(ncclCommDestroy(comm));
}

TEST(LifeCycle, ARevokeEndsASplitInProgressAndAShrinkCanFollow) {
  make_job(spread(3), false)->run([](Rank& rank) {
    if (rank.index == 2) return;
    ncclComm_t made = nullptr;
    EXPECT_EQ(ncclCommSplit(rank.comm, 0, 0, &made, nullptr), ncclInProgress);
    NCCL_OK(settle(ncclCommRevoke(rank.comm, NCCL_REVOKE_DEFAULT), rank.comm));
    EXPECT_EQ(made, nullptr);
    try_out(rank, without(2, rank.comm, NCCL_SHRINK_DEFAULT), {0, 1});
  });
}

TEST(LifeCycle, ANonBlockingRevokeNeedNotBePolled) {
  make_job(spread(2), false)->run([](Rank& rank) {
    ncclComm_t made = nullptr;
    EXPECT_EQ(ncclCommRevoke(rank.comm, NCCL_REVOKE_DEFAULT), ncclInProgress);
    NCCL_OK(settle(ncclCommSplit(rank.comm, 0, 0, &made, nullptr), rank.comm));
    EXPECT_EQ(ncclCommRevoke(made, NCCL_REVOKE_DEFAULT), ncclInProgress);
    NCCL_OK(ncclCommDestroy(made));
  });
}

TEST(LifeCycle, ARevokedCommunicatorCanBeSuspendedAndResumed) {
  Job().run([](Rank& rank) {
    NCCL_OK(ncclCommRevoke(rank.comm, NCCL_REVOKE_DEFAULT));
    NCCL_OK(ncclCommSuspend(rank.comm, NCCL_SUSPEND_MEM));
    std::uint64_t suspended = 0;
    NCCL_OK(ncclCommMemStats(rank.comm, ncclStatGpuMemSuspended, &suspended));
    EXPECT_EQ(suspended, 1);
    NCCL_OK(ncclCommResume(rank.comm));
  });
}

TEST(LifeCycle, AHandleLastsUntilTheEndOfTheGroupThatDestroysIt) {
  Job job(spread(1));
  int count = 0;
  grouped([&] {
    NCCL_OK(ncclCommFinalize(job[0].comm));
    NCCL_OK(ncclCommDestroy(job[0].comm));
    NCCL_OK(ncclCommCount(job[0].comm, &count));
  });
  EXPECT_EQ(ncclCommCount(std::exchange(job[0].comm, nullptr), &count), ncclInvalidArgument);
}

}  // namespace
}  // namespace tutti::test
