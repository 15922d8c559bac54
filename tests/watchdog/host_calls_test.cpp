// Collective calls that wait on the host, when a rank is dead or never makes them.
#include <sys/syscall.h>
#include <tutti/primitives.h>

#include "faults.hpp"
#include "non_blocking.hpp"

namespace tutti::test {
namespace {

const Variables kShortLimits{{"TUTTI_STALL_SECONDS", "0.8"}, {"TUTTI_TIMEOUT_SECONDS", "1.5"}};

/// Ranks 1 to 4 take part in each. Rank 0 does too, except in a shrink, where the child's numbers differ for that.
struct Subject {
  const char* name;
  std::function<ncclResult_t(Rank&, ncclComm_t* made)> call;
  std::function<void(Rank&)> prepare = [](Rank&) {};
};

ncclResult_t shrink(const Rank& rank, std::vector<int> excluded, ncclComm_t* made, int flags = NCCL_SHRINK_DEFAULT) {
  return ncclCommShrink(rank.comm, excluded.data(), static_cast<int>(excluded.size()), made, nullptr, flags);
}

ncclResult_t split(Rank& rank, ncclComm_t* made) { return ncclCommSplit(rank.comm, 0, -rank.index, made, nullptr); }

const std::vector<Subject> kSubjects{
    {"ncclCommSplit", split},
    {"ncclCommShrink",
     [](Rank& rank, ncclComm_t* made) { return rank.index == 0 ? ncclRemoteError : shrink(rank, {0}, made); }},
    {"ncclCommGrow",
     [](Rank& rank, ncclComm_t* made) { return ncclCommGrow(rank.comm, rank.size() + 1, nullptr, -1, made, nullptr); }},
    {"ncclCommWindowRegister",
     [](Rank& rank, ncclComm_t*) {
       thread_local ncclWindow_t window;  // A group writes it at its end.
       return ncclCommWindowRegister(rank.comm, rank.memory.data(), 4096, &window, NCCL_WIN_COLL_SYMMETRIC);
     }},
    {"ncclCommSuspend", [](Rank& rank, ncclComm_t*) { return ncclCommSuspend(rank.comm, NCCL_SUSPEND_MEM); }},
    {"ncclCommResume", [](Rank& rank, ncclComm_t*) { return ncclCommResume(rank.comm); },
     [](Rank& rank) { NCCL_OK(ncclCommSuspend(rank.comm, NCCL_SUSPEND_MEM)); }},
    {"tuttiCommBarrier", [](Rank& rank, ncclComm_t*) { return tuttiCommBarrier(rank.comm); }},
    {"tuttiPoolCreate",
     [](Rank& rank, ncclComm_t*) {
       tuttiPool_t pool = nullptr;
       return tuttiPoolCreate(rank.comm, 4096, &pool);
     }},
    {"tuttiSegmentCreate",
     [](Rank& rank, ncclComm_t*) {
       tuttiSegment_t segment = nullptr;
       return tuttiSegmentCreate(rank.comm, 4096, tuttiPlaceHost, &segment);
     }},
};

void expect_error(ncclResult_t result, ncclComm_t comm, const std::vector<std::string>& phrases) {
  EXPECT_EQ(settle(result, comm), ncclRemoteError);
  EXPECT_TRUE(mentions(ncclGetLastError(result == ncclInProgress ? comm : nullptr), phrases));
}

class HostCalls : public testing::TestWithParam<Subject> {
 protected:
  /// Odd ranks make the call in a group.
  static void expect_failure(Rank& rank, const std::vector<std::string>& phrases) {
    if (rank.index == 0 && GetParam().name == std::string_view("ncclCommShrink")) return;
    const bool in_group = rank.index % 2 == 1 && std::string_view(GetParam().name).starts_with("nccl");
    ncclComm_t made = nullptr;
    if (in_group) NCCL_OK(ncclGroupStart());
    const ncclResult_t result = GetParam().call(rank, &made);
    expect_error(in_group ? ncclGroupEnd() : result, rank.comm, phrases);
    NCCL_OK(ncclCommAbort(made));
  }

  CapturedStderr printed_;
};

INSTANTIATE_TEST_SUITE_P(, HostCalls, testing::ValuesIn(kSubjects), [](const auto& info) { return info.param.name; });

TEST_P(HostCalls, NameARankThatHasGoneThoughAnotherIsAbsent) {
  for (const bool blocking : {true, false}) {
    make_job(spread(5), blocking)->run([blocking](Rank& rank) {
      GetParam().prepare(rank);
      rank.barrier();
      if (rank.index == 3) NCCL_OK(ncclCommDestroy(std::exchange(rank.comm, nullptr)));
      // Rank 0 is the root of the tree, and rank 1 opens the rendezvous of the shrink.
      if (rank.index == 2 || rank.index == 4 || (!blocking && rank.index < 2))
        expect_failure(rank, {named(3), "has exited"});
      rank.barrier();
    });
  }
}

TEST_P(HostCalls, WarnOnceOfAnAbsentRankAndFailAtTheTimeLimit) {
  make_job(spread(5), false, kShortLimits)->run([](Rank& rank) {
    GetParam().prepare(rank);
    rank.barrier();
    if (rank.index != 3)
      expect_failure(rank, {"TUTTI_TIMEOUT_SECONDS has passed. Missing: " + named(3), GetParam().name});
    rank.barrier();
  });
  EXPECT_EQ(printed_.count("stalled. Missing: " + named(3)), 1);
}

TEST(Kill, OfASecondRankFailsAShrinkAndTheRestShrinkAgain) {
  run_as_processes(spread(5), {}, [](Rank& rank) {
    const int pid = gather_pids(rank)[3];
    const Sum sum(rank, 256);
    rank.barrier();
    if (rank.index == 0 || rank.index == 3) _exit(0);
    const CapturedStderr printed;
    sum.enqueue();
    ncclComm_t made = nullptr;
    expect_error(shrink(rank, {0}, &made, NCCL_SHRINK_ABORT), rank.comm, {named(3, pid)});
    EXPECT_EQ(made, nullptr);
    NCCL_OK(shrink(rank, {3, 0}, &made, NCCL_SHRINK_ABORT));
    verify(rank, rank.adopt(made, {1, 2, 4}), {{.count = 100}});
  });
}

TEST(Kill, OfARankThatWaitsInAShrinkIsNamedByTheParentsNumber) {
  run_as_processes(spread(5), {}, [](Rank& rank) {
    const int pid = gather_pids(rank)[3];
    rank.barrier();
    if (rank.index == 0) return;
    if (rank.index == 3) std::thread([] { std::this_thread::sleep_for(500ms), syscall(SYS_exit_group, 0); }).detach();
    // Rank 4 keeps the others waiting, and comes only once rank 3 has gone.
    const Array<int> value = rank.array<int>({0});
    const CapturedStderr printed;
    if (rank.index == 4) {
      ncclRecv(value.data, 1, ncclInt32, 3, rank.comm, rank.stream);
      device().wait(rank.stream);
    }
    ncclComm_t made = nullptr;
    expect_error(shrink(rank, {0}, &made), rank.comm, {named(3, pid)});
  });
}

TEST(FailedShrink, IsTheStateOfANonBlockingParentUntilTheNextOne) {
  for (const int flags : {NCCL_SHRINK_DEFAULT, NCCL_SHRINK_ABORT}) {
    make_job(spread(4), false)->run([flags](Rank& rank) {
      if (rank.index < 2) return abort_comm(rank);
      if (flags == NCCL_SHRINK_ABORT) NCCL_OK(settle(ncclCommRevoke(rank.comm, NCCL_REVOKE_DEFAULT), rank.comm));
      ncclComm_t made = nullptr;
      expect_error(shrink(rank, {0}, &made, flags), rank.comm, {named(1)});
      NCCL_OK(settle(shrink(rank, {0, 1}, &made, flags), rank.comm));
      verify(rank, rank.adopt(made, {2, 3}), {{.count = 100}});
    });
  }
}

TEST(FailedShrink, NamesTheAbsentByTheParentsNumbersAtTheInitLimitAndFailsThemLater) {
  Job(spread(4), {{"TUTTI_INIT_SECONDS", "2"}}).run([](Rank& rank) {
    NCCL_OK(ncclCommRevoke(rank.comm, NCCL_REVOKE_DEFAULT));
    ncclComm_t made = nullptr;
    const auto expect_limit = [&] {
      expect_error(shrink(rank, {0}, &made), rank.comm, {"TUTTI_INIT_SECONDS has passed. Missing: " + named(3)});
    };
    if (rank.index == 1 || rank.index == 2) expect_limit();
    rank.barrier();
    if (rank.index == 3) expect_limit();
    if (rank.index == 0) return;
    NCCL_OK(shrink(rank, {0}, &made));
    verify(rank, rank.adopt(made, {1, 2, 3}), {{.count = 100}});
  });
}

TEST(FailedSplit, EndsWithAFaultOfItsParent) {
  const CapturedStderr printed;
  Job(spread(3)).run([](Rank& rank) {
    const Array<int> values = rank.array<int>({1, 2});
    ncclComm_t made = nullptr;
    if (rank.index == 0) {
      EXPECT_EQ(split(rank, &made), ncclInvalidUsage);
      EXPECT_TRUE(mentions(ncclGetLastError(nullptr), {"same size in bytes"}));
    } else {
      std::this_thread::sleep_for(500ms);
      if (rank.index == 1) ncclSend(values.data, 1, ncclInt32, 2, rank.comm, rank.stream);
      if (rank.index == 2) ncclRecv(values.data, 2, ncclInt32, 1, rank.comm, rank.stream);
    }
    rank.barrier();
  });
}

TEST(FailedSplit, HasTheTimeLimitOnARevokedParentToo) {
  const CapturedStderr printed;
  Job(spread(2), kShortLimits).run([](Rank& rank) {
    NCCL_OK(ncclCommRevoke(rank.comm, NCCL_REVOKE_DEFAULT));
    ncclComm_t made = nullptr;
    if (rank.index == 1) expect_error(split(rank, &made), rank.comm, {"Missing: " + named(0)});
    rank.barrier();
  });
  EXPECT_EQ(printed.count("stalled"), 1);
}

TEST(FailedGrow, HasTheTimeLimitWhenANewRankNeverComes) {
  const CapturedStderr printed;
  Job(spread(2), kShortLimits).run([](Rank& rank) {
    ncclUniqueId id;
    if (rank.index == 0) NCCL_OK(ncclCommGetUniqueId(rank.comm, &id));
    ncclComm_t made = nullptr;
    expect_error(ncclCommGrow(rank.comm, 3, nullptr, -1, &made, nullptr), rank.comm, {"of the new ranks"});
    sum_rightly(rank);
  });
}

TEST(FailedGrow, TellsTheNewRankOfAnOldOneThatHasGone) {
  Job old(spread(2));
  ncclUniqueId id;
  NCCL_OK(ncclCommGetUniqueId(old[0].comm, &id));
  abort_comm(old[1]);
  on_threads(2, [&](int is_new) {
    ncclComm_t made = nullptr;
    expect_error(is_new == 1 ? ncclCommGrow(nullptr, 3, &id, 2, &made, nullptr)
                             : ncclCommGrow(old[0].comm, 3, nullptr, -1, &made, nullptr),
                 nullptr, {named(1), "has exited"});
  });
}

TEST(LateRank, IsNoErrorInASplitThatOthersLeaveAtOnce) {
  const CapturedStderr printed;
  Job(spread(5)).run([](Rank& rank) {
    if (rank.index == 2) std::this_thread::sleep_for(kQuietSpell);
    ncclComm_t made = nullptr;
    NCCL_OK(ncclCommSplit(rank.comm, rank.index < 2 ? NCCL_SPLIT_NOCOLOR : 0, 0, &made, nullptr));
    NCCL_OK(ncclCommDestroy(std::exchange(rank.comm, nullptr)));
    rank.barrier();
    if (made != nullptr) verify(rank, rank.adopt(made, {2, 3, 4}), {{.count = 100}});
  });
  EXPECT_EQ(printed.text(), "");
}

TEST(AbsentPeer, OfAConnectionGetsTheTimeLimit) {
  const CapturedStderr printed;
  Job(spread(2), kShortLimits).run([](Rank& rank) {
    tuttiConnection_t connection = nullptr;
    if (rank.index == 0)
      expect_error(tuttiConnectionCreate(rank.comm, 1, &connection), rank.comm, {"Missing: " + named(1)});
    rank.barrier();
  });
}

}  // namespace
}  // namespace tutti::test
