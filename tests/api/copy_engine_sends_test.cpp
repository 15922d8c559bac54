// Large sends and receives through host memory, where the copy engines are preferred.
#include <thread>

#include "mail.hpp"

namespace tutti::test {
namespace {

/// Ints enough that their sender must wait for the receiver.
constexpr std::size_t kLarge = 1'200'001;
constexpr std::size_t kIntsInAMiB = kMiB / sizeof(int);

void run(int ranks, const Body& body, Variables variables = {}) {
  variables.insert({{"NCCL_P2P_DISABLE", "1"}, {"TUTTI_COPY_ENGINES", "1"}});
  run_as_processes(Layout::even(ranks, 1), several_channels(variables), body);
}

/// A message to oneself keeps the engines out of a group.
void by_kernel(Rank& rank, Mail& mail, std::vector<Action> calls) {
  calls.insert(calls.end(), {mail.send(rank.index, 1), mail.receive(rank.index, 1)});
  together(calls);
}

/// From rank 0 to rank 1.
Action transfer(const Rank& rank, Array<int> values, cudaStream_t stream) {
  return [&rank, values, stream] {
    NCCL_OK(rank.index == 0 ? ncclSend(values.data, values.count, ncclInt32, 1, rank.comm, stream)
                            : ncclRecv(values.data, values.count, ncclInt32, 0, rank.comm, stream));
  };
}

std::vector<Action> transfers(const Rank& rank, Mail& mail, const std::vector<std::size_t>& counts) {
  std::vector<Action> calls;
  calls.reserve(counts.size());
  for (const std::size_t count : counts)
    calls.push_back(rank.index == 0 ? mail.send(1, count) : mail.receive(0, count));
  return calls;
}

TEST(CopyEngineSends, ArriveWhicheverEndUsesAKernel) {
  run(2, [](Rank& rank) {
    const std::span<std::byte> memory = rank.memory;
    // A bit for each rank.
    for (const int kernels : {0b00, 0b01, 0b10, 0b11}) {
      rank.memory = memory;
      Mail mail(rank);
      // Odd and even numbers of tiles, of several sizes. Some end in a tile that most warps have no part of.
      const auto calls = transfers(rank, mail, {kIntsInAMiB + 1, kLarge, kIntsInAMiB, 4 * kLarge, 200'003});
      if ((kernels >> rank.index & 1) != 0)
        by_kernel(rank, mail, calls);
      else
        (rank.index == 0 ? together : in_turn)(calls);
      mail.check();
    }
  });
}

TEST(CopyEngineSends, NeedNoAlignment) {
  run(3, [](Rank& rank) {
    Calls calls;
    for (std::size_t variant = 0; variant < 6; ++variant) {
      calls.push_back(varied({.kind = Kind::Shift, .count = 1'600'001, .type = ncclUint8}, variant));
      calls.back().root = 1 + static_cast<int>(variant % 2);
    }
    verify(rank, calls);
  });
}

TEST(CopyEngineSends, ReplayWithNewDataBetweenEagerCalls) {
  run(2, [](Rank& rank) {
    const Array<int> values = rank.array(std::vector<int>(kLarge));
    const Action call = transfer(rank, values, rank.stream);
    const Graph& graph = rank.capture(call);
    if (on_gpu()) {
      EXPECT_EQ(std::pair(graph.kernels, graph.most_blocks), std::pair(2, 1));
    }
    for (int replay = 0; replay < 4; ++replay) {
      const std::vector<int> sent = message(replay, 1, kLarge);
      if (rank.index == 0) rank.write(values, sent);
      Mail mail(rank);
      if (replay == rank.index)
        by_kernel(rank, mail, {call});
      else
        graph.launch(rank.stream);
      in_turn(transfers(rank, mail, {kIntsInAMiB + replay}));
      EXPECT_TRUE(rank.read(values) == sent) << "in replay " << replay;
      mail.check();
    }
  });
}

TEST(CopyEngineSends, OfOneGroupMayBeReceivedInAnyOrder) {
  run(3, [](Rank& rank) {
    Mail mail(rank);
    if (rank.index == 0) together({mail.send(1, kLarge), mail.send(2, kLarge)});
    if (rank.index == 1) in_turn({mail.receive(2, kLarge), mail.receive(0, kLarge)});
    if (rank.index == 2) in_turn({mail.receive(0, kLarge), mail.send(1, kLarge)});
    mail.check();
  });
}

TEST(CopyEngineSends, DoNotHoldUpAReceiveOfTheirGroupEvenOnOneBlock) {
  const auto body = [](Rank& rank) {
    Mail mail(rank);
    const int peer = 1 - rank.index;
    (rank.index == 0 ? together : in_turn)({mail.send(peer, kLarge), mail.receive(peer, kLarge)});
    mail.check();
  };
  run(2, body, {{"TUTTI_MAX_CTAS", "1"}});
}

TEST(CopyEngineSends, AndACollectiveOfTheirGroupMayBeMetInEitherOrder) {
  run(2, [](Rank& rank) {
    for (const bool receives_first : {true, false}) {
      Mail mail(rank);
      const Array<int> sum = rank.array<int>({1});
      std::vector<Action> calls = transfers(rank, mail, {kLarge});
      calls.emplace_back(
          [&] { NCCL_OK(ncclAllReduce(sum.data, sum.data, 1, ncclInt32, ncclSum, rank.comm, rank.stream)); });
      if (rank.index == 1 && !receives_first) std::swap(calls[0], calls[1]);
      (rank.index == 0 ? together : in_turn)(calls);
      mail.check();
      EXPECT_EQ(rank.read(sum), std::vector{2});
    }
  });
}

TEST(CopyEngineSends, OnTwoCommunicatorsOfOneGroupMayBeReceivedInAnyOrder) {
  run(2, [](Rank& rank) {
    ncclComm_t child = nullptr;
    NCCL_OK(ncclCommSplit(rank.comm, 0, 0, &child, nullptr));
    rank.adopt(child, {0, 1});
    Mail mail(rank);
    const Array<int> values = rank.array(std::vector<int>(kLarge, rank.index + 1));
    const Action on_parent = transfers(rank, mail, {kLarge})[0];
    const Action on_child = [&] {
      NCCL_OK(rank.index == 0 ? ncclSend(values.data, kLarge, ncclInt32, 1, child, rank.stream)
                              : ncclRecv(values.data, kLarge, ncclInt32, 0, child, rank.stream));
    };
    const Graph& graph = rank.capture([&] {
      rank.index == 0 ? together({on_parent, on_child}) : in_turn({on_child, on_parent});
    });
    // The group must use a kernel for each, since its two streams may share a hardware queue.
    if (on_gpu()) {
      EXPECT_EQ(graph.kernels, rank.index == 0 ? 2 : 4);
    }
    graph.launch(rank.stream);
    mail.check();
    EXPECT_TRUE(rank.read(values) == std::vector(kLarge, 1));
  });
}

TEST(CopyEngineSends, AreLoggedInTheirOrderAmongSmallOnes) {
  run(2, [](Rank& rank) {
    Mail mail(rank);
    (rank.index == 0 ? together : in_turn)(transfers(rank, mail, {kLarge, 7, 0, 450'000, 9}));
    // A long wait makes the watchdog compare the logs.
    if (rank.index == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1500));
    in_turn(transfers(rank, mail, {kLarge + 1}));
    mail.check();
    EXPECT_EQ(async_error(rank.comm), ncclSuccess);
  });
}

TEST(CopyEngineSends, LeaveToTheRingWhatCanRunAheadInIt) {
  const auto body = [](Rank& rank) {
    Mail mail(rank);
    const std::size_t count = on_gpu() ? 42'000 : 14'000;  // Nearly a quarter of the ring.
    const std::vector<Action> calls = transfers(rank, mail, {count, count - 1, count - 2});
    if (rank.index == 0) in_turn(calls);
    rank.barrier();
    if (rank.index == 1) in_turn(calls);
    mail.check();
  };
  run(2, body, {{"TUTTI_MAX_CTAS", "6"}});
}

/// Rank 0's thread must get through its `calls` before rank 1 makes any.
void expect_not_to_block(Rank& rank, Array<int> values, int calls) {
  const std::vector<int> sent = message(0, 1, values.count);
  if (rank.index == 0) rank.write(values, sent);
  const std::vector all(calls, transfer(rank, values, rank.other_stream()));
  if (rank.index == 0) in_turn(all);
  rank.barrier();
  if (rank.index == 1) in_turn(all);
  device().wait(rank.other_stream());
  EXPECT_TRUE(rank.read(values) == sent);
}

TEST(CopyEngineSends, DoNotBlockTheThreadByFillingCudasQueue) {
  SKIP_WITHOUT_GPU();
  run(2, [](Rank& rank) {
    expect_not_to_block(rank, rank.array(std::vector<int>(kIntsInAMiB)), 250);
    expect_not_to_block(rank, rank.array(std::vector<int>(30 * kIntsInAMiB)), 40);
  });
}

TEST(CopyEngineSends, DoNotBlockTheThreadFromHostMemory) {
  SKIP_WITHOUT_GPU();
  run(2, [](Rank& rank) {
    const Memory& memory = rank.allocate(kLarge * sizeof(int), MemoryKind::Pinned);
    expect_not_to_block(rank, {reinterpret_cast<int*>(memory.data.get()), kLarge}, 1);
  });
}

TEST(CopyEngineSends, AreOffWhereStreamsShareAHardwareQueue) {
  SKIP_WITHOUT_GPU();
  const auto body = [](Rank& rank) {
    Mail mail(rank);
    const Graph& graph = rank.capture(transfers(rank, mail, {kLarge})[0]);
    EXPECT_EQ(graph.kernels, 1);
    graph.launch(rank.stream);
    mail.check();
  };
  run(2, body, {{"CUDA_DEVICE_MAX_CONNECTIONS", "1"}});
}

/// With the machine's own links. tests/sim/test_hubs.py checks which way the bytes went.
TEST(CopyEngineSends, CarryALongPipeline) {
  run_as_processes(Layout::even(4, 1), {{"TUTTI_COPY_ENGINES", "1"}}, [](Rank& rank) {
    Mail mail(rank);
    std::vector<Action> calls;
    if (rank.index > 0) calls.push_back(mail.receive(rank.index - 1, 2 * kIntsInAMiB));
    if (rank.index < 3) calls.push_back(mail.send(rank.index + 1, 2 * kIntsInAMiB));
    for (int round = 0; round < 60; ++round) {
      in_turn(calls);
      device().wait(rank.stream);
    }
    mail.check();
  });
}

}  // namespace
}  // namespace tutti::test
