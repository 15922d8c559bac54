// Calls end whatever else the GPU is doing. Ranks are processes, which without MPS each have the whole GPU in turn.
#include <ctime>
#include <thread>

#include "neighbours.hpp"
#include "order.hpp"

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

class OnGpu : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_GPU(); }
};

/// Each rank is late on another communicator, so each has one call waiting, with a dependent kernel behind it.
void race_two_communicators(Rank& rank, bool in_windows) {
  load_neighbours();
  const std::array<const Member*, 2> members{&rank, &twin_of(rank)};
  const std::array streams{rank.stream, rank.other_stream()};
  std::array<ncclWindow_t, 2> windows{};
  if (in_windows) {
    rank.memory = {rank.allocate(16 * kMiB, MemoryKind::Library).data.get(), 16 * kMiB};
    for (const int i : {0, 1})
      NCCL_OK(ncclCommWindowRegister(members[i]->comm, rank.memory.data(), 16 * kMiB, &windows[i], 1));
  }
  for (const int count : {4096, 1 << 18, 1 << 20}) {
    const std::array values{rank.array(std::vector<int>(count, 1)), rank.array(std::vector<int>(count, 1))};
    const auto work = [&](int i, int calls, cudaStream_t stream) {
      maybe_grouped(calls > 1, [&] {
        for (int call = 0; call < calls; ++call) add_up(*members[i], values[i], stream);
      });
      double_as_dependent(values[i].data, count, stream);
    };
    const std::array graphs{&rank.capture([&] { work(0, 1, rank.stream); }),
                            &rank.capture([&] { work(1, 1, rank.stream); })};
    for (const int calls : {1, 2, 0}) {
      spin(20ms, streams[1 - rank.index]);
      for (const int i : {0, 1}) calls == 0 ? graphs[i]->launch(streams[i]) : work(i, calls, streams[i]);
      device().wait(streams[1]);
      rank.barrier();
    }
    for (const int i : {0, 1}) EXPECT_EQ(rank.read(values[i]).back(), 4 * 8 * 4);
  }
}

TEST_F(OnGpu, ADependentKernelDoesNotStarveAnotherCommunicator) {
  run_as_processes(Layout::even(2, 1), {}, [](Rank& rank) { race_two_communicators(rank, false); });
}

TEST_F(OnGpu, NorDoesItAfterACallOnWindows) {
  run_as_processes(Layout::even(2, 1), {{"TUTTI_ALGO", "direct"}},
                   [](Rank& rank) { race_two_communicators(rank, true); });
}

TEST_F(OnGpu, NorAcrossHosts) {
  run_as_processes(Layout::even(2, 2), {}, [](Rank& rank) { race_two_communicators(rank, false); });
}

TEST_F(OnGpu, NoSplitDestroyOrFirstUseWaitsForAPendingReceive) {
  run_as_processes(Layout::even(3, 1), {}, [](Rank& rank) {
    const Member& twin = twin_of(rank);
    const auto awaited = rank.array<int>({rank.index}), sum = rank.array<int>({1});
    const Memory& memory = rank.allocate(2 * kMiB, MemoryKind::Library);
    if (rank.index == 0) NCCL_OK(ncclRecv(awaited.data, 1, ncclInt32, 1, twin.comm, rank.other_stream()));

    for (const bool paired : {rank.index < 2, false}) {
      ncclComm_t child = nullptr;
      NCCL_OK(ncclCommSplit(rank.comm, paired ? 0 : 1 + rank.index, 0, &child, nullptr));
      add_up(rank.adopt(child, paired ? std::vector{0, 1} : std::vector{rank.index}), sum, rank.stream);
    }
    ncclComm_t passing = nullptr;
    NCCL_OK(ncclCommSplit(rank.comm, 0, 0, &passing, nullptr));
    NCCL_OK(ncclCommDestroy(passing));
    Batch first_group(rank, tour(rank.size(), {64}));
    first_group.fill();
    grouped([&] { first_group.enqueue_all(); });
    first_group.check();
    ncclWindow_t window = nullptr;
    NCCL_OK(ncclCommWindowRegister(rank.comm, memory.data.get(), 2 * kMiB, &window, NCCL_WIN_COLL_SYMMETRIC));
    rank.barrier();

    if (rank.index == 1) NCCL_OK(ncclSend(awaited.data, 1, ncclInt32, 0, twin.comm, rank.other_stream()));
    device().wait(rank.other_stream());
    EXPECT_EQ(rank.read(awaited)[0], std::max(rank.index, 1));
    EXPECT_EQ(rank.read(sum)[0], rank.index < 2 ? 2 : 1);
  });
}

/// More blocks than there is room for, and few enough that processes taking turns soon get through them.
const Variables kSixBlocks{{"NCCL_MAX_CTAS", "6"}};

class OneMultiprocessor : public OnGpu, public testing::WithParamInterface<int> {};

TEST_P(OneMultiprocessor, OrHalfOfOneIsEnoughForEveryCall) {
  run_as_processes(Layout::even(2, GetParam()), kSixBlocks, [](Rank& rank) {
    const Hog hog(/*leaves_half=*/GetParam() == 1);  // Blocks across hosts need shared memory of their own.
    make_calls_that_need_every_block(rank);
  });
}

TEST_P(OneMultiprocessor, IsEnoughForAMixedGroup) {
  run_as_processes(Layout::even(2, GetParam()), kSixBlocks, [](Rank& rank) {
    const Hog hog(/*leaves_half=*/false);
    for (const std::size_t count : {1UL, kMiB}) mix_in_every_order(rank, count);
  });
}

INSTANTIATE_TEST_SUITE_P(Hosts, OneMultiprocessor, testing::Values(1, 2));

TEST_F(OnGpu, GroupsThatAreAlikeNeedRoomForOnlyOneBlock) {
  run_as_processes(Layout::even(2, 1), {}, [](Rank& rank) {
    const Hog hog(/*leaves_half=*/true);
    const auto sum = rank.array<int>({1}), sent = rank.array(std::vector<int>(4 * kMiB, rank.index));
    grouped([&] {
      pass(rank, sent, /*sender=*/1);
      add_up(rank, sum, rank.stream);
    });
    EXPECT_EQ(rank.read(sum)[0], 2);
    EXPECT_EQ(rank.read(sent).back(), 1);
  });
}

TEST_F(OnGpu, AnImplicitOrderLetsCommunicatorsShareOneMultiprocessor) {
  run_as_processes(Layout::even(2, 1), {{"NCCL_LAUNCH_ORDER_IMPLICIT", "1"}}, [](Rank& rank) {
    load_neighbours();
    const Member& twin = twin_of(rank);
    const std::array values{rank.array(std::vector<int>(kMiB, 1)), rank.array(std::vector<int>(kMiB, 1))};
    const Hog hog(/*leaves_half=*/false);
    spin(20ms, rank.index == 0 ? rank.stream : rank.other_stream());
    add_up(rank, values[0], rank.stream);
    add_up(twin, values[1], rank.other_stream());
    device().wait(rank.other_stream());
    for (const auto& sum : values) EXPECT_EQ(rank.read(sum).back(), 2);
  });
}

class WithoutGraphMixing : public OnGpu, public testing::WithParamInterface<int> {};

TEST_P(WithoutGraphMixing, CallsRunInAConditionalNodeAndTheGraphOutlivesItsCommunicator) {
  run_as_processes(Layout::even(2, GetParam()), {{"NCCL_GRAPH_MIXING_SUPPORT", "0"}}, [](Rank& rank) {
    const auto sum = rank.array<int>({1}), sent = rank.array<int>({rank.index});
    const Graph loop = capture_in_loop(rank.stream, 3, [&] {
      add_up(rank, sum, rank.stream);
      add_up(rank, sum, rank.stream);
      grouped([&] {
        pass(rank, sent, /*sender=*/1);
        add_up(rank, sum, rank.stream);
      });
    });
    loop.launch(rank.stream);
    EXPECT_EQ(rank.read(sum)[0], 1 << 9);
    spin(50ms, rank.stream);
    loop.launch(rank.stream);
    NCCL_OK(ncclCommDestroy(std::exchange(rank.comm, nullptr)));
    EXPECT_EQ(rank.read(sum)[0], 1 << 18);
    EXPECT_EQ(rank.read(sent)[0], 1);
  });
}

INSTANTIATE_TEST_SUITE_P(Hosts, WithoutGraphMixing, testing::Values(1, 2));

TEST_F(OnGpu, TheProxyRestsOnceNothingIsQueuedAndNoGraphIsAlive) {
  run_as_processes(Layout::even(2, 2), {}, [](Rank& rank) {
    const auto sum = rank.array<int>({1});
    add_up(rank, sum, rank.stream);
    device()
        .capture(
            rank.stream, [&] { add_up(rank, sum, rank.stream); }, [] {})
        .launch(rank.stream);
    EXPECT_EQ(rank.read(sum)[0], 4);
    std::this_thread::sleep_for(500ms);
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(2s);
    EXPECT_LT(std::clock() - before, 2 * CLOCKS_PER_SEC / 100);
    rank.barrier();
  });
}

}  // namespace
}  // namespace tutti::test
