#include <thread>

#include "mail.hpp"

namespace tutti::test {
namespace {

TEST(SendRecv, InvolveOnlyThePairAndMatchInOrderHoweverGrouped) {
  Job().run([](Rank& rank) {
    const int last = rank.size() - 1;
    Mail mail(rank);
    std::vector<Action> calls;
    for (const std::size_t count : {1, 0, 600'000, 3, 0, 0, 5000, 2}) {
      if (rank.index == 0) calls.insert(calls.begin(), mail.send(last, count));
      if (rank.index == last) calls.insert(calls.begin(), mail.receive(0, count));
    }
    for (const int grouping : {0, last}) {
      (rank.index == grouping ? together : in_turn)(calls);
      mail.check();
    }
  });
}

constexpr std::size_t kIntsIn4MiB = 1 << 20;

TEST(SendRecv, TwoRanksOnTwoHostsCanEachSend4MiBBeforeTheyReceive) {
  Job(Layout::even(2, 2)).run([](Rank& rank) {
    const int peer = 1 - rank.index;
    Mail mail(rank);
    // The odd sizes leave credit that has not been returned.
    for (const std::size_t count : {kIntsIn4MiB - 16'001, kIntsIn4MiB, 393'216 - 1001UL, 393'216UL, 393'217UL})
      in_turn({mail.send(peer, count), mail.receive(peer, count)});
    mail.check();
  });
}

TEST(SendRecv, LargeAndSmallMessagesToAnotherHostAreLoggedInTheirOrder) {
  Job(Layout::even(2, 2)).run([](Rank& rank) {
    Mail mail(rank);
    std::vector<Action> calls;
    for (const std::size_t count : {500'000, 7, 0, 450'000, 9})
      calls.push_back(rank.index == 0 ? mail.send(1, count) : mail.receive(0, count));
    (rank.index == 0 ? together : in_turn)(calls);
    // A long wait makes the watchdog compare the logs.
    const Action last = rank.index == 0 ? mail.send(1, 1) : mail.receive(0, 1);
    if (rank.index == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2500));
    last();
    mail.check();
  });
}

TEST(SendRecv, MoreBusyPairsThanThereAreBulkRingsAgreeOnWhichHaveThem) {
  Job(Layout::even(7, 7)).run([](Rank& rank) {
    Mail mail(rank);
    std::vector<Action> calls;
    for (int peer = 0; peer < rank.size(); ++peer) {
      if (peer == rank.index) continue;
      calls.push_back(mail.send(peer, 400'000));
      calls.push_back(mail.receive(peer, 400'000));
    }
    together(calls);
    mail.check();
  });
}

TEST(SendRecv, ASmallSendCompletesBeforeItsReceiveStarts) {
  Job::shared(2).run([](Rank& rank) {
    Mail mail(rank);
    const Action send = mail.send(1 - rank.index, 256);
    const Action receive = mail.receive(1 - rank.index, 256);
    send();
    rank.barrier();
    receive();
    mail.check();
  });
}

TEST(SendRecv, AllOfAGroupProgressTogetherOnOneBlock) {
  Job(spread(), {{"NCCL_MAX_CTAS", "1"}}).run([](Rank& rank) {
    Mail mail(rank);
    std::vector<Action> calls;
    const std::size_t count = 3 * kMiB / rank.size();
    for (int peer = 0; peer < rank.size(); ++peer) calls.push_back(mail.send(peer, count));
    for (int peer = rank.size() - 1; peer >= 0; --peer) calls.push_back(mail.receive(peer, count));
    together(calls);
    mail.check();
  });
}

TEST(SendRecv, MakeAnUnevenAllToAllWithEmptyParts) {
  for (const int ranks : job_sizes({1, 3, 8})) {
    Job::shared(ranks).run([](Rank& rank) {
      const auto count = [](int from, int to) { return std::array{7, 0, 1000, 90'001}.at((from + 3 * to) % 4); };
      Mail mail(rank);
      std::vector<Action> calls;
      for (int peer = 0; peer < rank.size(); ++peer) {
        calls.push_back(mail.receive(peer, count(peer, rank.index)));
        calls.push_back(mail.send(peer, count(rank.index, peer)));
      }
      together(calls);
      mail.check();
    });
  }
}

TEST(SendRecv, AnEmptyMessageMayPointAnywhere) {
  Job::shared().run([](Rank& rank) {
    void* const nowhere = reinterpret_cast<void*>(3);  // NOLINT(performance-no-int-to-ptr)
    const int next = (rank.index + 1) % rank.size(), previous = (rank.index + rank.size() - 1) % rank.size();
    grouped([&] {
      NCCL_OK(ncclSend(nowhere, 0, ncclUint8, next, rank.comm, rank.stream));
      NCCL_OK(ncclRecv(nowhere, 0, ncclUint8, previous, rank.comm, rank.stream));
    });
    verify(rank, {{.kind = Kind::Shift, .count = 10, .root = 1}});
  });
}

TEST(SendRecv, MessagesToSelfMatchInOrder) {
  Job::shared().run([](Rank& rank) {
    Mail mail(rank);
    const int self = rank.index;
    together({mail.receive(self, 5), mail.send(self, 5), mail.send(self, 70'000), mail.receive(self, 70'000)});
    mail.check();

    const auto same = rank.array<int>({4, 2});
    grouped([&] {
      NCCL_OK(ncclSend(same.data, 2, ncclInt32, self, rank.comm, rank.stream));
      NCCL_OK(ncclRecv(same.data, 2, ncclInt32, self, rank.comm, rank.stream));
    });
    EXPECT_EQ(rank.read(same), (std::vector{4, 2}));
  });
}

TEST(SendRecv, APipelineRunsBetweenCollectives) {
  Job::shared().run([](Rank& rank) {
    for (const std::size_t count : {10, 200'000, 11}) {
      Mail mail(rank);
      std::vector<Action> calls;
      if (rank.index > 0) calls.push_back(mail.receive(rank.index - 1, count));
      if (rank.index + 1 < rank.size()) calls.push_back(mail.send(rank.index + 1, count));
      in_turn(calls);
      verify(rank, {{.count = count}});
      mail.check();
    }
  });
}

TEST(SendRecv, CopiesMatchByBytesNotByType) {
  Job::shared(2).run([](Rank& rank) {
    const auto values = rank.array<int>({rank.index, -1, 0x7fc01234});
    if (rank.index == 0) NCCL_OK(ncclSend(values.data, 12, ncclUint8, 1, rank.comm, rank.stream));
    if (rank.index == 1) NCCL_OK(ncclRecv(values.data, 3, ncclFloat32, 0, rank.comm, rank.stream));
    EXPECT_EQ(rank.read(values), (std::vector{0, -1, 0x7fc01234}));

    rank.write(values, {rank.index, 5, 6});
    const bool halves = rank.index == 0;
    NCCL_OK(ncclBcast(values.data, halves ? 6 : 3, halves ? ncclFloat16 : ncclInt32, 1, rank.comm, rank.stream));
    EXPECT_EQ(rank.read(values), (std::vector{1, 5, 6}));
  });
}

TEST(SendRecv, CarryEverySizeRoundPowersOfTwo) {
  Calls calls;
  for (std::size_t bytes = 8; bytes <= 4 * kMiB; bytes *= 2) {
    for (const std::size_t count : {bytes - 1, bytes, bytes + 1}) {
      calls.push_back(varied({.kind = Kind::Shift, .count = count, .type = ncclUint8}, mix(count, 0)));
      calls.back().root = 1;
    }
  }
  for (const int ranks : job_sizes({2})) Job::shared(ranks).run([&](Rank& rank) { verify(rank, calls); });
}

}  // namespace
}  // namespace tutti::test
