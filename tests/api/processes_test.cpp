// Ranks in processes of their own. Those that share a GPU take turns on it, so each test makes few calls.
#include <unistd.h>

#include <cstdio>
#include <fstream>

#include "harness/harness.hpp"

namespace tutti::test {
namespace {

void make_calls_of_every_size(Rank& rank) { verify(rank, tour(rank.size(), {8, 5000, 300'000, 3 * kMiB})); }

TEST(Processes, MakeEveryCall) {
  run_as_processes(spread(job_sizes({3}).front()), {}, [](Rank& rank) {
    make_calls_of_every_size(rank);

    Batch batch(rank, tour(rank.size(), {2000}));
    const Graph& graph = rank.capture([&] { grouped([&] { batch.enqueue_all(); }); });
    for (int replay = 0; replay < 2; ++replay) {
      batch.fill(replay);
      graph.launch(rank.stream);
      batch.check();
    }
  });
}

TEST(Processes, SplitAndUseWindowsWithTheirOwnVisibleDevices) {
  const auto body = [](Rank& rank) {
    make_calls_of_every_size(rank);

    const std::size_t bytes = 8 * kMiB;
    rank.memory = {rank.allocate(bytes, MemoryKind::Library).data.get(), bytes};
    ncclComm_t made = nullptr;
    NCCL_OK(ncclCommSplit(rank.comm, 0, -rank.index, &made, nullptr));
    const Member& child = rank.adopt(made, {1, 0});
    ncclWindow_t window = nullptr;
    NCCL_OK(ncclCommWindowRegister(made, rank.memory.data(), bytes, &window, NCCL_WIN_COLL_SYMMETRIC));
    Calls calls;
    for (const Kind kind : kCollectives) calls.push_back(sized(kind, kMiB, 2));
    verify(rank, child, calls);
    NCCL_OK(ncclCommWindowDeregister(made, window));
  };
  run_as_processes(spread(2), {}, body, /*own_devices=*/true);
}

TEST(Processes, WorkWithoutPeerAccess) {
  run_as_processes(spread(2), {{"NCCL_P2P_DISABLE", "1"}}, make_calls_of_every_size);
}

TEST(Processes, WhatARankSentArrivesThoughItExitsAtOnceWithoutDestroying) {
  run_as_processes(spread(2), {}, [](Rank& rank) {
    const auto value = rank.array<int>({rank.index + 41});
    if (rank.index == 1) {
      NCCL_OK(ncclSend(value.data, 1, ncclInt32, 0, rank.comm, rank.stream));
      device().wait(rank.stream);
      rank.comm = nullptr;
      return;
    }
    device().delay(std::chrono::milliseconds(100), rank.stream);
    NCCL_OK(ncclRecv(value.data, 1, ncclInt32, 1, rank.comm, rank.stream));
    EXPECT_EQ(rank.read(value)[0], 42);
  });
}

/// What two ranks print. Logging is the same on both backends, and the host's starts sooner.
std::string output_with(Variables variables) {
  variables["TUTTI_BACKEND"] = "host";
  if (!options().child) {
    testing::internal::CaptureStdout();
    testing::internal::CaptureStderr();
  }
  run_as_processes(spread(2), variables, [](Rank& rank) { verify(rank, {{.count = 10}}); });
  const std::string errors = testing::internal::GetCapturedStderr();
  return testing::internal::GetCapturedStdout() + errors;
}

bool shows_tutti(const std::string& log) {
  return log.find("Tutti") != std::string::npos || log.find("tutti") != std::string::npos;
}

TEST(Logging, IsSilentUnlessAsked) { EXPECT_EQ(output_with({{"NCCL_DEBUG", ""}}), ""); }

TEST(Logging, AtVersionShowsThatTuttiTookOver) { EXPECT_PRED1(shows_tutti, output_with({{"NCCL_DEBUG", "VERSION"}})); }

TEST(Logging, GoesToTheDebugFileInstead) {
  const std::string path = join(testing::TempDir(), "log-of-", getpid());
  EXPECT_EQ(output_with({{"NCCL_DEBUG", "INFO"}, {"NCCL_DEBUG_FILE", path}}), "");
  EXPECT_PRED1(shows_tutti, join(std::ifstream(path).rdbuf()));
  std::remove(path.c_str());
}

}  // namespace
}  // namespace tutti::test
