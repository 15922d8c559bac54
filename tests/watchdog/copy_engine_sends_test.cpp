// Faults in large sends and receives through host memory. Rank 0 takes each end in turn, and rank 1 uses the engines.
#include "faults.hpp"

namespace tutti::test {
namespace {

/// Ints that a FIFO holds, and ints that it does not.
constexpr std::size_t kFits = 250'000, kTooLarge = 1'200'000;

enum class Way { Send, Receive };

class CopyEngineSendFaults : public testing::TestWithParam<bool> {
 protected:
  static Array<int> filled(Rank& rank, std::size_t count, int value) { return rank.array(std::vector(count, value)); }
  static bool holds(Rank& rank, Array<int> values, int value) {
    return rank.read(values) == std::vector(values.count, value);
  }

  /// An empty message to oneself keeps the engines out of a group. The host backend reports a fault here as well as
  /// later.
  static void transfer(const Rank& rank, Way way, Array<int> values) {
    const int peer = 1 - rank.index;
    ncclGroupStart();
    if (way == Way::Send) ncclSend(values.data, values.count, ncclInt32, peer, rank.comm, rank.stream);
    if (way == Way::Receive) ncclRecv(values.data, values.count, ncclInt32, peer, rank.comm, rank.stream);
    if (rank.index == 0 && GetParam()) {
      ncclSend(nullptr, 0, ncclInt32, 0, rank.comm, rank.stream);
      ncclRecv(nullptr, 0, ncclInt32, 0, rank.comm, rank.stream);
    }
    ncclGroupEnd();
  }

  /// Makes a call that must wait, and ends it by a revoke.
  static void transfer_until_revoked(Rank& rank, Way way, Array<int> values) {
    const std::jthread revoker([&] {
      std::this_thread::sleep_for(500ms);
      ncclCommRevoke(rank.comm, NCCL_REVOKE_DEFAULT);
    });
    transfer(rank, way, values);
  }

  static void run(const Body& body) {
    printed_by_processes(Layout::even(2, 1), {{"NCCL_P2P_DISABLE", "1"}, {"TUTTI_COPY_ENGINES", "1"}}, body);
  }
};
INSTANTIATE_TEST_SUITE_P(By, CopyEngineSendFaults, testing::Bool(),
                         [](const auto& info) { return info.param ? "Kernel" : "Engines"; });

TEST_P(CopyEngineSendFaults, AKilledSenderIsNamedAndTheReceiveIsPoisoned) {
  run([](Rank& rank) {
    const int pid = gather_pids(rank)[1];
    const Array<int> values = filled(rank, kTooLarge, 1);
    rank.barrier();
    if (rank.index == 1) _exit(0);
    transfer(rank, Way::Receive, values);
    expect_fault(rank, ncclRemoteError, {named(1, pid), "Recv(1200000"});
    EXPECT_TRUE(holds(rank, values, -1));
  });
}

TEST_P(CopyEngineSendFaults, ASendThatItsReceiverAbandonsEndsAndKeepsItsInput) {
  run([](Rank& rank) {
    const Array<int> values = filled(rank, kTooLarge, 1);
    rank.barrier();
    if (rank.index == 1) return abort_comm(rank);
    transfer(rank, Way::Send, values);
    expect_fault(rank, ncclRemoteError, {"rank 1", "Send(1200000"});
    EXPECT_TRUE(holds(rank, values, 1));
  });
}

TEST_P(CopyEngineSendFaults, ASenderThatAbortsOnceItsSendIsCompleteSpoilsNothing) {
  run([](Rank& rank) {
    const Array<int> values = filled(rank, kFits, rank.index);
    if (rank.index == 1) {
      transfer(rank, Way::Send, values);
      device().wait(rank.stream);
      abort_comm(rank);
    }
    rank.barrier();
    if (rank.index == 1) return;
    transfer(rank, Way::Receive, values);
    EXPECT_TRUE(holds(rank, values, 1));
    std::this_thread::sleep_for(kQuietSpell);
    EXPECT_EQ(async_error(rank.comm), ncclSuccess);
  });
}

TEST_P(CopyEngineSendFaults, AMessageThatARevokedSenderOverwroteIsPoisoned) {
  run([](Rank& rank) {
    const Array<int> first = filled(rank, kFits, 1), second = filled(rank, kFits, 2);
    if (rank.index == 1) {
      transfer(rank, Way::Send, first);
      transfer_until_revoked(rank, Way::Send, second);
    }
    rank.barrier();
    if (rank.index == 0) {
      transfer(rank, Way::Receive, first);
      expect_fault(rank, ncclRemoteError, {"rank 1"});
      EXPECT_TRUE(holds(rank, first, -1));
    }
    rank.barrier();
  });
}

TEST_P(CopyEngineSendFaults, ASendToAReceiverThatWasRevokedWhileItWaitedFails) {
  run([](Rank& rank) {
    const Array<int> values = filled(rank, kFits, 1);
    if (rank.index == 1) {
      transfer_until_revoked(rank, Way::Receive, values);
      EXPECT_TRUE(holds(rank, values, -1));
    }
    rank.barrier();
    if (rank.index == 0) {
      transfer(rank, Way::Send, values);
      expect_fault(rank, ncclRemoteError, {"rank 1"});
    }
    rank.barrier();
  });
}

TEST_P(CopyEngineSendFaults, AMismatchIsReported) {
  run([](Rank& rank) {
    transfer(rank, rank.index == 0 ? Way::Receive : Way::Send, filled(rank, rank.index == 0 ? kTooLarge : kFits, 1));
    expect_fault(rank, ncclInvalidUsage, {"Recv(1200000", "Send(250000"});
  });
}

TEST_P(CopyEngineSendFaults, AMismatchWithAMessageThatTakesTheRingIsReported) {
  run([](Rank& rank) {
    transfer(rank, rank.index == 0 ? Way::Send : Way::Receive, filled(rank, rank.index == 0 ? kTooLarge : 100, 1));
    expect_fault(rank, ncclInvalidUsage, {"Send(1200000", "Recv(100"});
  });
}

TEST_P(CopyEngineSendFaults, AGraphReplayedAfterDestroyPoisonsItsOutput) {
  SKIP_WITHOUT_GPU();
  run([](Rank& rank) {
    const Array<int> values = filled(rank, kTooLarge, rank.index);
    const Graph& graph = rank.capture([&] { transfer(rank, rank.index == 0 ? Way::Receive : Way::Send, values); });
    graph.launch(rank.stream);
    EXPECT_TRUE(holds(rank, values, 1));
    rank.barrier();
    NCCL_OK(ncclCommDestroy(std::exchange(rank.comm, nullptr)));
    rank.barrier();
    graph.launch(rank.stream);
    EXPECT_TRUE(holds(rank, values, rank.index == 0 ? -1 : 1));
  });
}

}  // namespace
}  // namespace tutti::test
