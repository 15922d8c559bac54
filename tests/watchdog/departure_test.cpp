// Peers that leave. Tests with "Kill" in their name end or stop a process abruptly, which CUDA MPS does not survive.
#include <sys/syscall.h>
#include <sys/wait.h>
#include <tutti/status.h>

#include <csignal>

#include "captured_stderr.hpp"
#include "faults.hpp"
#include "private_network.hpp"

namespace tutti::test {
namespace {

constexpr int kVictim = 1;

/// To peers this is the same as a SIGKILL: nothing of the library runs. The harness wants a status of zero.
[[noreturn]] void die() { _exit(testing::Test::HasFailure() ? 1 : 0); }

TEST(Kill, BeforeACallIsNamedOnEveryRankAndPoisonsTheOutput) {
  run_as_processes(spread(), {}, [](Rank& rank) {
    const int pid = gather_pids(rank)[kVictim];
    const Sum sum(rank, 256);
    rank.barrier();
    if (rank.index == kVictim) die();
    const CapturedStderr printed;
    sum.enqueue();
    expect_fault(rank, ncclRemoteError, {named(kVictim, pid)});
    sum.expect_poisoned();
    EXPECT_GE(printed.count(named(kVictim, pid)), 1);
  });
}

TEST(Kill, OfRankZeroDuringLargeCallsIsNamedOnEveryRank) {
  run_as_processes(spread(), {}, [](Rank& rank) {
    const int pid = gather_pids(rank)[0];
    const Sum sum(rank, 1 << 20);
    rank.barrier();
    if (rank.index == 0) std::thread([] { std::this_thread::sleep_for(100ms), die(); }).detach();
    const CapturedStderr printed;
    while (sum.enqueue() == ncclSuccess) device().wait(rank.stream);
    expect_fault(rank, ncclRemoteError, {named(0, pid)});
  });
}

TEST(Kill, IsNotHiddenByAForkedChild) {
  run_as_processes(spread(2), {}, [](Rank& rank) {
    const int pid = gather_pids(rank)[kVictim];
    const int survivor = gather_pids(rank)[0];
    const Array<int> values = rank.array<int>({0});
    rank.barrier();
    if (rank.index == kVictim) {
      if (fork() != 0) die();
      for (int looks = 0; looks < 3000 && kill(survivor, 0) == 0; ++looks) usleep(10'000);
      _exit(0);
    }
    const CapturedStderr printed;
    ncclRecv(values.data, 1, ncclInt32, kVictim, rank.comm, rank.stream);
    expect_fault(rank, ncclRemoteError, {named(kVictim, pid)});
  });
}

TEST(Kill, OfOnePeerAndSigstopOfAnotherDoNotHoldUpAnAbort) {
  run_as_processes(spread(3), {}, [](Rank& rank) {
    const int frozen = gather_pids(rank)[2];
    const Sum sum(rank, 256);
    rank.barrier();
    // Under ThreadSanitizer die() lingers for a second, and this rank would still be there at the abort.
    if (rank.index == kVictim) syscall(SYS_exit_group, 0);
    const CapturedStderr printed;
    if (rank.index != 0) {
      sum.enqueue();
      return expect_fault(rank, ncclRemoteError, {"It was awaited by"});
    }
    kill(frozen, SIGSTOP);
    {
      const std::jthread aborter([&] { std::this_thread::sleep_for(300ms), NCCL_OK(ncclCommAbort(rank.comm)); });
      sum.enqueue();
    }
    rank.comm = nullptr;
    kill(frozen, SIGCONT);
    sum.expect_poisoned();
  });
}

TEST(Kill, WithSigstopIsNoDeath) {
  run_as_processes(spread(2), {{"TUTTI_HEARTBEAT_SECONDS", "2"}}, [](Rank& rank) {
    const int pid = gather_pids(rank)[kVictim];
    std::jthread debugger;
    if (rank.index == 0) {
      kill(pid, SIGSTOP);
      debugger = std::jthread([pid] { std::this_thread::sleep_for(3500ms), kill(pid, SIGCONT); });
    }
    for (int round = 0; round < 2; ++round) sum_rightly(rank);
    EXPECT_EQ(async_error(rank.comm), ncclSuccess);
  });
}

TEST(Departure, ByDestroyOrAbortFailsThoseWhoWaitForThatRank) {
  const CapturedStderr printed;
  for (const auto leave : {ncclCommDestroy, ncclCommAbort}) {
    Job().run([leave](Rank& rank) {
      const Sum sum(rank, 100'000);
      if (rank.index == kVictim) NCCL_OK(leave(std::exchange(rank.comm, nullptr)));
      rank.barrier();
      if (rank.index == kVictim) return;
      sum.enqueue();
      expect_fault(rank, ncclRemoteError, {named(kVictim)});
      sum.expect_poisoned();
    });
  }
}

TEST(Departure, ByRevokeFailsThoseWhoWaitWithoutAnyTimeLimit) {
  const CapturedStderr printed;
  // A wait that only a limit ends would be reported as this time-out.
  Job(spread(), {{"TUTTI_TIMEOUT_SECONDS", "7"}}).run([](Rank& rank) {
    const Sum sum(rank, 100'000);
    NCCL_OK(sum.enqueue());
    sum.expect_right();
    rank.barrier();
    // Across hosts, only ranks of other hosts are left to notice.
    const bool revokes = rank.index < rank.size() / 2;
    if (revokes) NCCL_OK(ncclCommRevoke(rank.comm, NCCL_REVOKE_DEFAULT));
    rank.barrier();
    if (!revokes) {
      sum.enqueue();
      expect_fault(rank, ncclRemoteError, {"has aborted or revoked its communicator"});
      sum.expect_poisoned();
    }
    rank.barrier();
  });
}

TEST(Departure, IsListedForEachSurvivorWhoAsksButARevokeIsNot) {
  const CapturedStderr printed;
  Job().run([](Rank& rank) {
    const auto failed_ranks = [&] {
      std::vector<int> ranks(rank.size());
      int count = -1;
      NCCL_OK(tuttiCommGetFailedRanks(rank.comm, 20, ranks.data(), &count));
      ranks.resize(count);
      return ranks;
    };
    int number = 0;
    EXPECT_TRUE(refused(tuttiCommGetFailedRanks(rank.comm, 0, &number, &number), ncclInvalidArgument, "seconds"));
    EXPECT_TRUE(refused(tuttiCommGetFailedRanks(rank.comm, 1, nullptr, &number), ncclInvalidArgument, "ranks"));
    EXPECT_EQ(failed_ranks(), std::vector<int>{});
    rank.barrier();
    if (rank.index == 1) abort_comm(rank);
    if (rank.index == 2) NCCL_OK(ncclCommRevoke(rank.comm, NCCL_REVOKE_DEFAULT));
    if (rank.index == 3) NCCL_OK(ncclCommDestroy(std::exchange(rank.comm, nullptr)));
    rank.barrier();
    if (rank.comm != nullptr) {
      EXPECT_EQ(failed_ranks(), (std::vector{1, 3}));
    }
    rank.barrier();
  });
}

TEST(Departure, AfterTheLastCallIsNoErrorAndTheOthersCarryOn) {
  const CapturedStderr printed;
  Job().run([](Rank& rank) {
    sum_rightly(rank);
    if (rank.index == 0) NCCL_OK(ncclCommDestroy(std::exchange(rank.comm, nullptr)));
    rank.barrier();
    if (rank.index == 0) return;
    const Array<int> value = rank.array<int>({rank.index});
    if (rank.index == 2) NCCL_OK(ncclRecv(value.data, 1, ncclInt32, 1, rank.comm, rank.stream));
    std::this_thread::sleep_for(rank.index == 2 ? 0ms : kQuietSpell);
    if (rank.index == 1) NCCL_OK(ncclSend(value.data, 1, ncclInt32, 2, rank.comm, rank.stream));
    EXPECT_EQ(rank.read(value)[0], rank.index == 2 ? 1 : rank.index);
    EXPECT_EQ(async_error(rank.comm), ncclSuccess);
  });
  EXPECT_EQ(printed.text(), "");
}

TEST(Departure, OfAHostBehindACutLinkIsNamedOnBothSides) {
  Job::close_shared();  // A proxy thread from before would be outside the namespace.
  const PrivateNetwork network;
  if (!network.works()) GTEST_SKIP() << "may not create a network namespace";
  const CapturedStderr printed;
  Job(Layout::even(2, 2), {{"TUTTI_HEARTBEAT_SECONDS", "2"}}).run([&](Rank& rank) {
    const Sum sum(rank, 256);
    sum_rightly(rank);
    rank.barrier();
    if (rank.index == 0) network.set_link(false);
    rank.barrier();
    sum.enqueue();
    expect_fault(rank, ncclRemoteError, {named(1 - rank.index)});
    sum.expect_poisoned();
  });
}

TEST(Abort, FromAnotherThreadEndsStuckCallsOnSeveralCommunicatorsInAnyOrder) {
  for (const int first : {0, 1}) {
    Job job(spread(2));
    job.run([first](Rank& rank) {
      ncclComm_t child = nullptr;
      NCCL_OK(ncclCommSplit(rank.comm, 0, 0, &child, nullptr));
      const Sum sum(rank, 256);
      const Array<int> other = rank.array<int>({1});
      const std::array comms{rank.comm, child};
      const auto abort_both = [&] {
        NCCL_OK(ncclCommAbort(comms[first]));
        NCCL_OK(ncclCommAbort(comms[1 - first]));
      };
      if (rank.index == 0) {
        const std::jthread aborter([&] { std::this_thread::sleep_for(300ms), abort_both(); });
        const std::jthread second(
            [&] { ncclAllReduce(other.data, other.data, 1, ncclInt32, ncclSum, child, rank.other_stream()); });
        sum.enqueue();
      }
      if (rank.index == 0) sum.expect_poisoned();
      if (rank.index == 0) device().wait(rank.other_stream());
      rank.barrier();  // Until here the peer has given no help.
      if (rank.index == 1) abort_both();
      rank.comm = nullptr;
    });
  }
}

TEST(Destroy, NeedsNoOrderAndLeavesACapturedGraphHarmless) {
  Job().run([](Rank& rank) {
    std::array<ncclComm_t, 2> comms{rank.comm};
    NCCL_OK(ncclCommSplit(rank.comm, 0, 0, &comms[1], nullptr));
    const Sum sum(rank, 256);
    rank.capture([&] { NCCL_OK(sum.enqueue()); }).launch(rank.stream);
    sum.expect_right();
    rank.comm = nullptr;
    // One rank at a time, so a destroy that waited for a peer would never return.
    for (int turn = 0; turn < rank.size(); ++turn) {
      rank.barrier();
      if (turn != rank.index) continue;
      NCCL_OK(ncclCommDestroy(comms[turn % 2]));
      NCCL_OK(ncclCommDestroy(comms[1 - turn % 2]));
    }
    int count = 0;
    EXPECT_EQ(ncclCommCount(comms[0], &count), ncclInvalidArgument);
  });
}

TEST(Exit, WithoutDestroyIsClean) {
  const std::string printed = printed_by_processes(spread(), {}, [](Rank& rank) {
    sum_rightly(rank);
    rank.comm = nullptr;
  });
  EXPECT_EQ(printed, "");
}

TEST(Fork, AChildThatTidiesUpLeavesItsParentsCommunicatorAlone) {
  Job job;
  job.run(sum_rightly);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    for (int rank = 0; rank < job.size(); ++rank) (rank % 2 == 0 ? ncclCommAbort : ncclCommDestroy)(job[rank].comm);
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  job.run([](Rank& rank) { verify(rank, tour(rank.size(), {5000})); });
}

}  // namespace
}  // namespace tutti::test
