// What every simulated machine must do. test_machines.py runs this program on each.
#include <numeric>

#include "../bootstrap/expectations.hpp"
#include "../progress/order.hpp"
#include "machine_fixture.hpp"

namespace tutti::test {
namespace {

TEST_F(Machine, RunsCollectivesSendsGraphsAndWindows) { run_on_every_gpu(do_everything); }

TEST_F(Machine, RunsThemInProcessesThatSeeAllGpus) { run_in_processes(do_everything); }

TEST_F(Machine, OneThreadDrivesAllTheGpusThatItSees) {
  std::vector<ncclComm_t> comms(device().count());
  NCCL_OK(ncclCommInitAll(comms.data(), device().count(), nullptr));
  Job job(Layout::even(device().count(), 1), comms);
  verify_from_one_thread(job, tour(job.size(), {3000}));
}

TEST_F(Machine, SuspendsAndResumes) {
  run_on_every_gpu([](Rank& rank) {
    send_to_all_peers_at_once(rank, 5000);
    NCCL_OK(ncclCommSuspend(rank.comm, NCCL_SUSPEND_MEM));
    NCCL_OK(ncclCommResume(rank.comm));
    send_to_all_peers_at_once(rank, 5000);
    verify(rank, {{.count = 100}, {.count = 100'000}});
  });
}

TEST_F(Machine, EveryKernelEndsWithOneBlockResident) {
  sim::limit_resident_blocks(1);
  run_on_every_gpu([](Rank& rank) {
    do_everything(rank);
    send_to_all_peers_at_once(rank, 16 * kMiB / rank.size());
  });
}

TEST_F(Machine, AMixedGroupEndsWithTwoBlocksResident) {
  sim::limit_resident_blocks(2);
  for (const int hosts : {1, 2})
    Job(Layout::even(2, hosts), {{"NCCL_MAX_CTAS", "6"}}).run([](Rank& rank) { mix_in_every_order(rank, kMiB); });
}

TEST_F(Machine, ThreadsTakeTurnsToUseAStreamFirst) {
  Job job(Layout::even(2, 1), {{"NCCL_MAX_CTAS", "6"}});
  sim::watch_first_launches();
  job.run([](Rank& rank) {
    rank.barrier();
    verify(rank, {{.count = 100}});
    rank.barrier();
    const auto sum = rank.array(std::vector<int>(5000)), sent = rank.array(std::vector<int>(5000));
    grouped([&] {  // The transfer runs on a stream of the library's own.
      add_up(rank, sum, rank.stream);
      pass(rank, sent, 0);
    });
  });
  EXPECT_EQ(sim::overlapping_first_launches(), 0);
}

TEST_F(Machine, AFaultEndsNoKernelBeforeAProgramThatPollsHasAskedAgain) {
  constexpr std::chrono::milliseconds kPeriod(500);
  Job job(Layout::even(2, 1));
  Batch batch(job[0], {{.count = 64}});
  batch.enqueue_all();
  ncclResult_t state = ncclSuccess;
  NCCL_OK(ncclCommGetAsyncError(job[0].comm, &state));
  std::this_thread::sleep_for(kPeriod);
  const auto last_poll = std::chrono::steady_clock::now();
  NCCL_OK(ncclCommGetAsyncError(job[0].comm, &state));
  NCCL_OK(ncclCommAbort(std::exchange(job[1].comm, nullptr)));
  device().wait(job[0].stream);
  EXPECT_GE(std::chrono::steady_clock::now() - last_poll, kPeriod);
  ncclCommGetAsyncError(job[0].comm, &state);
  EXPECT_EQ(state, ncclRemoteError);
}

TEST_F(Machine, FinalizeEndsTheKernelsThatAFaultHasLeftWaitingForAPoll) {
  Job job(Layout::even(2, 1));
  Batch batch(job[0], {{.count = 64}});
  batch.enqueue_all();
  async_error(job[0].comm);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  const auto last_poll = std::chrono::steady_clock::now();
  async_error(job[0].comm);
  NCCL_OK(ncclCommAbort(std::exchange(job[1].comm, nullptr)));
  ncclCommFinalize(job[0].comm);
  device().wait(job[0].stream);
  EXPECT_LT(std::chrono::steady_clock::now() - last_poll, std::chrono::seconds(2));  // When they would end unasked.
}

/// Each put is larger than a ring, and the last of a round is small enough to go another way.
TEST_F(Machine, PutsToTheWindowOfAHostWithoutGpuDirect) {
  constexpr std::size_t kWords = 5 * kMiB / sizeof(int) + 3;
  Job(Layout::even(2, 2)).run([](Rank& rank) {
    const auto put = [&](ncclWindow_t window) {
      const int peer = 1 - rank.index;
      std::vector<int> values(kWords);
      const auto target = rank.array(values), source = rank.array(values);
      ncclWaitSignalDesc_t signal{1, peer, 0, 0};
      for (const std::size_t count : {kWords, kWords - 1, std::size_t{100}}) {
        const auto first_value = [&](int sender) { return static_cast<int>(count) * (sender + 2); };
        std::iota(values.begin(), values.end(), first_value(rank.index));
        rank.write(source, values);
        rank.barrier();
        NCCL_OK(ncclPutSignal(source.data, count, ncclInt32, peer, window, 0, 0, 0, 0, rank.comm, rank.stream));
        NCCL_OK(ncclWaitSignal(1, &signal, rank.comm, rank.stream));
        std::vector<int> expected(count);
        std::iota(expected.begin(), expected.end(), first_value(peer));
        EXPECT_TRUE(rank.read(Array<int>{target.data, count}) == expected) << count;
      }
    };
    in_a_window(rank, put, 12 * kMiB);
  });
}

// The puts follow each other closely, so none asks the peer first whether its memory is still there.
TEST_F(Machine, AStagedPutToADeregisteredWindowIsAnError) {
  constexpr std::size_t kWords = 256 * kKiB / sizeof(int);
  int completed = 0;
  Job(Layout::even(2, 2)).run([&](Rank& rank) {
    ncclWindow_t window = register_window(rank, kWindowBytes);
    const auto data = rank.array(std::vector<int>(kWords));
    const auto put = [&](int value) {
      rank.write(Array<int>{data.data + kWords - 1, 1}, std::vector{value});
      NCCL_OK(ncclPutSignal(data.data, kWords, ncclInt32, 1, window, 0, 0, 0, 0, rank.comm, rank.stream));
      device().wait(rank.stream);
      return async_error(rank.comm) == ncclSuccess;
    };
    rank.barrier();
    if (rank.index == 0) {
      while (put(completed + 1) && !time_is_up()) ++completed;
      EXPECT_EQ(async_error(rank.comm), ncclInvalidUsage);
      EXPECT_TRUE(mentions(ncclGetLastError(rank.comm), {"rank 1", "has freed or deregistered that memory"}));
    } else {
      ncclWaitSignalDesc_t signals{3, 0, 0, 0};
      NCCL_OK(ncclWaitSignal(1, &signals, rank.comm, rank.stream));
      device().wait(rank.stream);
      NCCL_OK(ncclCommWindowDeregister(rank.comm, window));
    }
    rank.barrier();
    if (rank.index == 1) {
      EXPECT_EQ(rank.read(data).back(), completed);
    }
    NCCL_OK(ncclCommAbort(std::exchange(rank.comm, nullptr)));
  });
}

// test_machines.py looks at what these log and at the bytes that they move.
TEST_F(Machine, MakesALargeAllReduce) {
  run_on_every_gpu([](Rank& rank) {
    count_traffic_from_here(rank);
    verify(rank, {{.count = 4 * kMiB, .in_place = true}});
  });
}

TEST_F(Machine, MakesALargeAllGather) {
  run_on_every_gpu([](Rank& rank) {
    count_traffic_from_here(rank);
    verify(rank, {sized(Kind::AllGather, 16 * kMiB, rank.size())});
  });
}

TEST_F(Machine, MakesSmallCalls) {
  run_on_every_gpu([](Rank& rank) {
    count_traffic_from_here(rank);
    verify(rank, {{.count = 100}});
    send_to_all_peers_at_once(rank, 64 * kKiB);
    // Trying is then the only way to learn whether a hidden GPU is a peer.
    if (one_gpu_a_process() && sim::machine().has_defect("no-nvml")) sim::take_refusals();
  });
}

}  // namespace
}  // namespace tutti::test
