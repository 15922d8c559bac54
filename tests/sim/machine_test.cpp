// What every simulated machine must do. test_machines.py runs this program on each.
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
