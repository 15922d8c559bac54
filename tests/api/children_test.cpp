// Communicators made from another: split, shrink and grow, and revoking the parent first.
#include <algorithm>
#include <thread>
#include <utility>

#include "harness/harness.hpp"

namespace tutti::test {
namespace {

/// The barrier is for one GPU's sake: a rank that is still mapping memory could wait for another's kernel.
void use_child(Rank& rank, ncclComm_t made, const std::vector<int>& members) {
  rank.barrier();
  if (std::find(members.begin(), members.end(), rank.index) == members.end()) {
    EXPECT_EQ(made, nullptr);
  } else {
    const Member& child = rank.adopt(made, members);
    verify(rank, child, tour(child.size(), {3000, 200'000}));
  }
  rank.barrier();
}

ncclComm_t split(ncclComm_t parent, int colour, int key) {
  ncclComm_t made = parent;  // Not null, so that a call that leaves it alone shows.
  NCCL_OK(ncclCommSplit(parent, colour, key, &made, nullptr));
  return made;
}

ncclComm_t shrink(const Rank& rank, std::vector<int> excluded, int flags) {
  ncclComm_t made = nullptr;
  if (std::find(excluded.begin(), excluded.end(), rank.index) != excluded.end()) return made;
  NCCL_OK(ncclCommShrink(rank.comm, excluded.data(), static_cast<int>(excluded.size()), &made, nullptr, flags));
  return made;
}

TEST(Split, OrdersEachColourByKeyThenByRank) {
  Job(spread(5)).run([](Rank& rank) {
    const int colour = std::array{7, 0, 7, 7, 0}.at(rank.index);
    const int key = std::array{5, 1, -3, 5, 1}.at(rank.index);
    use_child(rank, split(rank.comm, colour, key), colour == 7 ? std::vector{2, 0, 3} : std::vector{1, 4});
    verify(rank, {{.count = 100}});
  });
}

TEST(Split, GivesNullToRanksWithoutAColour) {
  Job::shared(4).run([](Rank& rank) {
    use_child(rank, split(rank.comm, rank.index == 0 || rank.index == 2 ? NCCL_SPLIT_NOCOLOR : 1, 0), {1, 3});
    use_child(rank, split(rank.comm, NCCL_SPLIT_NOCOLOR, 0), {});
    use_child(rank, split(rank.comm, rank.index, 0), {rank.index});
  });
}

TEST(Split, AChildOutlivesItsParentAndSplitsAgain) {
  Job(spread(4)).run([](Rank& rank) {
    ncclComm_t child = split(rank.comm, 0, -rank.index);
    rank.barrier();
    NCCL_OK(ncclCommDestroy(std::exchange(rank.comm, nullptr)));
    use_child(rank, child, {3, 2, 1, 0});
    use_child(rank, split(child, rank.index % 2, 0), rank.index % 2 == 0 ? std::vector{2, 0} : std::vector{3, 1});
  });
}

TEST(Split, OneThreadSplitsAllRanksInAGroup) {
  Job& job = Job::shared(4);
  std::array<ncclComm_t, 4> made{};
  grouped([&] {
    for (int rank = 0; rank < 4; ++rank) NCCL_OK(ncclCommSplit(job[rank].comm, rank / 3, 0, &made.at(rank), nullptr));
  });
  job.run([&](Rank& rank) {
    use_child(rank, made.at(rank.index), rank.index < 3 ? std::vector{0, 1, 2} : std::vector{3});
  });
}

TEST(Split, AHundredLiveChildrenWorkAndNoneIsDearerThanItsParent) {
  restart_clock(3);
  const auto memory_of = [](const Member& member) {
    std::uint64_t bytes = 0;
    NCCL_OK(ncclCommMemStats(member.comm, ncclStatGpuMemTotal, &bytes));
    return bytes;
  };
  Job::shared(2).run([&](Rank& rank) {
    Batch batch(rank);
    for (int i = 0; i < 100; ++i) {
      const Member& child = rank.adopt(split(rank.comm, 0, 0), {0, 1});
      EXPECT_LE(memory_of(child), memory_of(rank));
      batch.add({.kind = kKinds.at(i % kKinds.size()), .count = 100, .root = 1}, child);
    }
    rank.barrier();
    batch.fill();
    batch.enqueue_all();
    batch.check();
  });
}

TEST(Shrink, ClosesTheGapsWithoutTheExcludedRanksHelp) {
  Job(spread(5)).run([](Rank& rank) {
    use_child(rank, shrink(rank, {3, 0}, NCCL_SHRINK_DEFAULT), {1, 2, 4});
    use_child(rank, shrink(rank, {1}, NCCL_SHRINK_DEFAULT), {0, 2, 3, 4});
    verify(rank, {{.count = 100}});
    // Ranks that missed a shrink must still agree with the others on what comes next.
    use_child(rank, split(rank.comm, 0, 0), {0, 1, 2, 3, 4});
  });
}

TEST(Shrink, CarriesOnAfterARankAborts) {
  for (const int lost : {0, 3}) {
    Job(spread(4)).run([&](Rank& rank) {
      const auto value = rank.array<int>({1});
      rank.barrier();
      if (rank.index == lost) NCCL_OK(ncclCommAbort(std::exchange(rank.comm, nullptr)));
      rank.barrier();
      // It fails now or later, and the shrink must end it either way.
      if (rank.index != lost) ncclAllReduce(value.data, value.data, 1, ncclInt32, ncclSum, rank.comm, rank.stream);
      std::vector members{0, 1, 2, 3};
      std::erase(members, lost);
      use_child(rank, shrink(rank, {lost}, NCCL_SHRINK_ABORT), members);
      NCCL_OK(ncclCommAbort(std::exchange(rank.comm, nullptr)));
    });
  }
}

TEST(Revoke, EndsAWaitingCallAndLeavesTheCommunicatorFitToSplit) {
  Job job(spread(3));
  job.run([&](Rank& rank) {
    const auto value = rank.array<int>({1});
    const auto add_up = [&] {
      return ncclAllReduce(value.data, value.data, 1, ncclInt32, ncclSum, rank.comm, rank.stream);
    };
    rank.barrier();
    if (rank.index == 0) {
      add_up();  // No peer joins it.
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      if (rank.index == 1) NCCL_OK(ncclCommRevoke(job[0].comm, NCCL_REVOKE_DEFAULT));
      NCCL_OK(ncclCommRevoke(rank.comm, NCCL_REVOKE_DEFAULT));
    }
    rank.barrier();
    EXPECT_EQ(add_up(), ncclInvalidUsage);
    EXPECT_NE(ncclCommFinalize(rank.comm), ncclSuccess);
    use_child(rank, split(rank.comm, 0, 0), {0, 1, 2});
    use_child(rank, shrink(rank, {1}, NCCL_SHRINK_DEFAULT), {0, 2});
  });
}

TEST(Grow, AddsRanksAfterTheOldOnes) {
  Job old(spread(3));
  Layout grown = old[0].layout;
  grown.hosts.resize(5, grown.is_split() ? -1 : 0);  // The new ranks have no NCCL_HOSTID.
  ncclUniqueId id;
  NCCL_OK(ncclCommGetUniqueId(old[0].comm, &id));
  Job(grown, std::vector<ncclComm_t>(5)).run([&](Rank& rank) {
    ncclComm_t made = nullptr;
    if (rank.index < old.size()) {
      NCCL_OK(ncclCommGrow(old[rank.index].comm, 5, rank.index == 0 ? &id : nullptr, -1, &made, nullptr));
    } else {
      NCCL_OK(ncclCommGrow(nullptr, 5, &id, rank.index, &made, nullptr));
    }
    use_child(rank, made, {0, 1, 2, 3, 4});
  });
  old.run([](Rank& rank) { verify(rank, {{.count = 100}}); });
}

}  // namespace
}  // namespace tutti::test
