// What every simulated machine must do. test_machines.py runs this program on each.
#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <thread>

#include "driver/inspect.hpp"
#include "driver/machine.hpp"
#include "harness/harness.hpp"

namespace tutti::test {
namespace {

constexpr std::size_t kWindowBytes = 8 * kMiB;

bool one_gpu_a_process() { return std::getenv("SIM_ONE_GPU_A_PROCESS") != nullptr; }

Layout whole_machine() { return Layout::even(static_cast<int>(sim::machine().gpus.size()), 1); }

void expect_no_broken_rule() { EXPECT_EQ(sim::take_refusals(), std::vector<std::string>()); }

/// Runs a rank on each GPU.
void run_in_processes(const Body& body) {
  const auto checked = [&](Rank& rank) {
    body(rank);
    NCCL_OK(ncclCommDestroy(std::exchange(rank.comm, nullptr)));
    expect_no_broken_rule();
  };
  run_as_processes(whole_machine(), {}, checked, one_gpu_a_process());
}

void run_on_every_gpu(const Body& body) {
  one_gpu_a_process() ? run_in_processes(body) : Job(whole_machine()).run(body);
}

/// Every collective, and sends to the next rank, from packets up to several staged tiles.
void make_every_call(Rank& rank) { verify(rank, tour(rank.size(), {8, 5000, 400'000})); }

void send_to_all_peers_at_once(Rank& rank, std::size_t bytes) {
  Calls calls;
  for (int distance = 1; distance < rank.size(); ++distance)
    calls.push_back({.kind = Kind::Shift, .count = bytes, .type = ncclUint8, .root = distance});
  Batch batch(rank, calls);
  batch.fill();
  grouped([&] { batch.enqueue_all(); });
  batch.check();
}

void replay_a_graph(Rank& rank) {
  Batch batch(rank, tour(rank.size(), {3000}));
  batch.keep();
  const Graph& graph = rank.capture([&] { batch.enqueue_all(); });
  for (int replay = 0; replay < 2; ++replay) {
    batch.fill(replay);
    graph.launch(rank.stream);
    verify(rank, {{.count = 100}});
    batch.check();
  }
}

/// The rank's free memory must be the start of the window.
void put_to_the_next_rank(Rank& rank, ncclWindow_t window) {
  const int next = (rank.index + 1) % rank.size(), previous = (rank.index + rank.size() - 1) % rank.size();
  const auto target = rank.array(std::vector(5000, -1)), source = rank.array(std::vector(5000, rank.index));
  ncclWaitSignalDesc_t signal{1, previous, 0, 0};
  rank.barrier();
  NCCL_OK(ncclPutSignal(source.data, source.count, ncclInt32, next, window, 0, 0, 0, 0, rank.comm, rank.stream));
  NCCL_OK(ncclWaitSignal(1, &signal, rank.comm, rank.stream));
  EXPECT_TRUE(rank.read(target) == std::vector(5000, previous));
}

void use_a_window(Rank& rank, std::size_t bytes) {
  const auto plain =
      std::exchange(rank.memory, {rank.allocate(kWindowBytes, MemoryKind::Library).data.get(), kWindowBytes});
  ncclWindow_t window = nullptr;
  NCCL_OK(ncclCommWindowRegister(rank.comm, rank.memory.data(), kWindowBytes, &window, NCCL_WIN_COLL_SYMMETRIC));
  Calls calls;
  for (const Kind kind : kCollectives) calls.push_back(sized(kind, bytes, rank.size()));
  verify(rank, calls);
  put_to_the_next_rank(rank, window);
  rank.barrier();
  NCCL_OK(ncclCommWindowDeregister(rank.comm, window));
  rank.memory = plain;
}

void do_everything(Rank& rank) {
  make_every_call(rank);
  send_to_all_peers_at_once(rank, 100'000);
  replay_a_graph(rank);
  use_a_window(rank, 600'000);
}

class Machine : public testing::Test {
 protected:
  /// What the library keeps for each context is no leak.
  static void SetUpTestSuite() {
    for (int gpu = 0; gpu < device().count(); ++gpu) {
      const Selection selection(gpu);
      device().allocate(1, MemoryKind::Library);
    }
  }

  /// A graph's share of a communicator is freed by another thread, a little later.
  void TearDown() override {
    while (sim::census() != before_ && !time_is_up()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    EXPECT_EQ(sim::census(), before_);
    expect_no_broken_rule();
    sim::limit_resident_blocks(0);
  }

 private:
  std::map<std::string, int> before_ = sim::census();
};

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

// test_machines.py looks at what these log and at the bytes that they move.
TEST_F(Machine, MakesALargeAllReduce) {
  run_on_every_gpu([](Rank& rank) {
    rank.barrier();
    if (rank.index == 0) sim::reset_traffic();
    rank.barrier();
    verify(rank, {{.count = 4 * kMiB, .in_place = true}});
  });
}

TEST_F(Machine, MakesSmallCalls) {
  run_on_every_gpu([](Rank& rank) {
    rank.barrier();
    if (rank.index == 0) sim::reset_traffic();
    rank.barrier();
    verify(rank, {{.count = 100}});
    send_to_all_peers_at_once(rank, 64 * kKiB);
    // Trying is then the only way to learn whether a hidden GPU is a peer.
    if (one_gpu_a_process() && sim::machine().has_defect("no-nvml")) sim::take_refusals();
  });
}

}  // namespace
}  // namespace tutti::test
