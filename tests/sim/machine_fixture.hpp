// Runs a rank on each GPU of the simulated machine, and checks that no rule was broken and nothing leaked.
#pragma once
#include <cstdlib>
#include <thread>

#include "driver/inspect.hpp"
#include "driver/machine.hpp"
#include "harness/harness.hpp"

namespace tutti::test {

inline constexpr std::size_t kWindowBytes = 8 * kMiB;

inline bool one_gpu_a_process() { return std::getenv("SIM_ONE_GPU_A_PROCESS") != nullptr; }

inline Layout whole_machine() {
  Layout layout;
  for (const sim::Gpu& gpu : sim::machine().gpus) layout.hosts.push_back(gpu.host);
  return layout;
}

inline void expect_no_broken_rule() { EXPECT_EQ(sim::take_refusals(), std::vector<std::string>()); }

/// Runs a rank on each GPU.
inline void run_in_processes(const Body& body) {
  const auto checked = [&](Rank& rank) {
    body(rank);
    NCCL_OK(ncclCommDestroy(std::exchange(rank.comm, nullptr)));
    expect_no_broken_rule();
  };
  run_as_processes(whole_machine(), {}, checked, one_gpu_a_process());
}

inline void run_on_every_gpu(const Body& body) {
  one_gpu_a_process() ? run_in_processes(body) : Job(whole_machine()).run(body);
}

/// Every collective, and sends to the next rank, from packets up to several staged tiles.
inline void make_every_call(Rank& rank) { verify(rank, tour(rank.size(), {8, 5000, 400'000})); }

inline void send_to_all_peers_at_once(Rank& rank, std::size_t bytes) {
  Calls calls;
  for (int distance = 1; distance < rank.size(); ++distance)
    calls.push_back({.kind = Kind::Shift, .count = bytes, .type = ncclUint8, .root = distance});
  Batch batch(rank, calls);
  batch.fill();
  grouped([&] { batch.enqueue_all(); });
  batch.check();
}

inline void replay_a_graph(Rank& rank) {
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
inline void put_to_the_next_rank(Rank& rank, ncclWindow_t window) {
  const int next = (rank.index + 1) % rank.size(), previous = (rank.index + rank.size() - 1) % rank.size();
  const auto target = rank.array(std::vector(5000, -1)), source = rank.array(std::vector(5000, rank.index));
  ncclWaitSignalDesc_t signal{1, previous, 0, 0};
  rank.barrier();
  NCCL_OK(ncclPutSignal(source.data, source.count, ncclInt32, next, window, 0, 0, 0, 0, rank.comm, rank.stream));
  NCCL_OK(ncclWaitSignal(1, &signal, rank.comm, rank.stream));
  EXPECT_TRUE(rank.read(target) == std::vector(5000, previous));
}

/// Runs `use(window)` while the rank's free memory is a window.
template <class Use>
void in_a_window(Rank& rank, const Use& use, std::size_t bytes = kWindowBytes) {
  const auto plain = rank.memory;
  ncclWindow_t window = register_window(rank, bytes);
  use(window);
  rank.barrier();
  NCCL_OK(ncclCommWindowDeregister(rank.comm, window));
  rank.memory = plain;
}

inline void use_a_window(Rank& rank, std::size_t bytes) {
  in_a_window(rank, [&](ncclWindow_t window) {
    Calls calls;
    for (const Kind kind : kCollectives) calls.push_back(sized(kind, bytes, rank.size()));
    verify(rank, calls);
    put_to_the_next_rank(rank, window);
  });
}

/// The tests in Python see only the bytes that move after this.
inline void count_traffic_from_here(Rank& rank) {
  rank.barrier();
  if (rank.index == 0) sim::reset_traffic();
  rank.barrier();
}

inline void do_everything(Rank& rank) {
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

}  // namespace tutti::test
