// ncclPutSignal, ncclSignal and ncclWaitSignal.
#include <filesystem>
#include <fstream>
#include <map>
#include <thread>

#include "scenario.hpp"

namespace tutti::test {
namespace {

class Window {
 public:
  Window(Rank& rank, std::size_t bytes, MemoryKind kind) : rank_(rank), data_(rank.allocate(bytes, kind).data.get()) {
    device().fill(data_, std::byte{}, bytes, rank.stream);
    device().wait(rank.stream);
    NCCL_OK(ncclCommWindowRegister(rank.comm, data_, bytes, &handle, NCCL_WIN_COLL_SYMMETRIC));
    rank.barrier();
  }

  void close() const {
    rank_.barrier();
    NCCL_OK(ncclCommWindowDeregister(rank_.comm, handle));
  }
  Array<std::uint8_t> at(std::size_t offset, std::size_t bytes) const { return bytes_at(data_, offset, bytes); }
  ncclResult_t put(Array<std::uint8_t> source, int peer, std::size_t offset) const {
    return ncclPutSignal(source.data, source.count, ncclUint8, peer, handle, offset, 0, 0, 0, rank_.comm, rank_.stream);
  }

  ncclWindow_t handle = nullptr;

 private:
  Rank& rank_;
  void* data_;
};

ncclResult_t wait_for(Rank& rank, int peer, int count = 1) {
  ncclWaitSignalDesc_t wait{count, peer, 0, 0};
  return ncclWaitSignal(1, &wait, rank.comm, rank.stream);
}

SCENARIO(OneSided, PutsLandInEveryKindOfMemory) {
  constexpr std::size_t kBytes = kMiB + 333;
  constexpr std::array kKindsOfMemory{MemoryKind::Library, MemoryKind::Plain,   MemoryKind::Pooled,
                                      MemoryKind::Mapped,  MemoryKind::Managed, MemoryKind::Pinned};
  for (std::size_t turn = 0; turn < (on_gpu() ? kKindsOfMemory.size() : 2); ++turn) {
    const Window window(rank, 4 * kMiB, kKindsOfMemory[(turn + rank.index / 2) % kKindsOfMemory.size()]);
    rank.write(window.at(0, kBytes), pattern(kBytes, rank.index));
    NCCL_OK(window.put(window.at(0, kBytes), next(rank), 2 * kMiB - 7));
    NCCL_OK(window.put(rank.array(pattern(5, 50 + rank.index)), next(rank), 4 * kMiB - 5));
    NCCL_OK(wait_for(rank, previous(rank), 2));
    EXPECT_TRUE(rank.read(window.at(2 * kMiB - 7, kBytes)) == pattern(kBytes, previous(rank))) << "turn " << turn;
    EXPECT_EQ(rank.read(window.at(2 * kMiB - 7 + kBytes, 16)), Bytes(16));
    EXPECT_EQ(rank.read(window.at(4 * kMiB - 5, 5)), pattern(5, 50 + previous(rank)));
    window.close();
  }
}

SCENARIO(OneSided, APutNeedsNoCallByItsTarget) {
  const Window window(rank, 4096, MemoryKind::Plain);
  NCCL_OK(window.put(rank.array(pattern(4096, rank.index)), partner(rank), 0));
  const Array<int> words = rank.array<int>({0, 0});
  grouped([&] {  // A message that follows the put, so that the target knows when to look.
    NCCL_OK(ncclSend(words.data, 1, ncclInt32, partner(rank), rank.comm, rank.stream));
    NCCL_OK(ncclRecv(words.data + 1, 1, ncclInt32, partner(rank), rank.comm, rank.stream));
  });
  EXPECT_TRUE(rank.read(window.at(0, 4096)) == pattern(4096, partner(rank)));
  NCCL_OK(wait_for(rank, partner(rank)));
  window.close();
}

SCENARIO(OneSided, GroupsReplayInGraphsInOrderWithCollectives) {
  const int ranks = rank.size();
  for (const MemoryKind kind : {MemoryKind::Library, MemoryKind::Plain}) {
    const Window window(rank, 64 * (ranks + 1), kind);
    const Array<std::uint8_t> source = window.at(64 * ranks, 64), least = rank.array(Bytes(64 * ranks));
    std::vector<ncclWaitSignalDesc_t> waits;
    for (int peer = 0; peer < ranks; ++peer) waits.push_back({2, peer, 0, 0});
    const Graph& graph = rank.capture([&] {
      grouped([&] {
        NCCL_OK(ncclWaitSignal(ranks, waits.data(), rank.comm, rank.stream));
        for (int peer = 0; peer < ranks; ++peer) {
          NCCL_OK(ncclSignal(peer, 0, 0, 0, rank.comm, rank.stream));
          NCCL_OK(window.put(source, peer, 64 * rank.index));
        }
      });
      NCCL_OK(ncclAllReduce(window.at(0, 0).data, least.data, 64 * ranks, ncclUint8, ncclMin, rank.comm, rank.stream));
    });
    rank.barrier();
    for (int replay = 0; replay < 3; ++replay) {
      rank.write(source, pattern(64, 100 * replay + rank.index));
      graph.launch(rank.stream);
      Bytes expected;
      for (int peer = 0; peer < ranks; ++peer)
        std::ranges::copy(pattern(64, 100 * replay + peer), back_inserter(expected));
      EXPECT_EQ(rank.read(least), expected);
      rank.barrier();
    }
    window.close();
  }
}

SCENARIO(OneSided, BadArgumentsAreNamed) {
  const Window window(rank, 100, MemoryKind::Library);
  const auto bad = [](ncclResult_t result, const char* word) { return refused(result, ncclInvalidArgument, word); };
  EXPECT_TRUE(bad(window.put(window.at(0, 2), 0, 99), "2 bytes at offset 99"));
  EXPECT_TRUE(bad(window.put(window.at(0, 2), rank.size(), 0), "peer is"));
  EXPECT_TRUE(bad(window.put({nullptr, 2}, 0, 0), "localbuff"));
  EXPECT_TRUE(bad(ncclPutSignal(&rank, 1, ncclInt8, 0, nullptr, 0, 0, 0, 0, rank.comm, rank.stream), "win"));
  EXPECT_TRUE(
      bad(ncclPutSignal(&rank, SIZE_MAX / 8 + 2, ncclInt64, 0, window.handle, 0, 0, 0, 0, rank.comm, rank.stream),
          "count"));
  EXPECT_TRUE(bad(ncclSignal(0, 1, 0, 0, rank.comm, rank.stream), "sigIdx"));
  EXPECT_TRUE(bad(ncclSignal(0, 0, 1, 0, rank.comm, rank.stream), "ctx"));
  EXPECT_TRUE(bad(ncclSignal(0, 0, 0, 1, rank.comm, rank.stream), "flags"));
  EXPECT_TRUE(bad(wait_for(rank, 0, 0), "opCnt"));
  EXPECT_TRUE(bad(ncclWaitSignal(0, nullptr, rank.comm, rank.stream), "nDesc"));
  window.close();
}

SCENARIO(Handles, OfADeregisteredWindowNeverNameANewOne) {
  std::vector<ncclWindow_t> stale;
  for (int turn = 0; turn < 16; ++turn) {  // An allocator reuses an address well within these.
    const Window window(rank, 64, MemoryKind::Plain);
    for (ncclWindow_t handle : stale) {
      void* address = nullptr;
      EXPECT_NE(handle, window.handle);
      EXPECT_TRUE(refused(ncclWinGetUserPtr(rank.comm, handle, &address), ncclInvalidArgument, "deregistered"));
    }
    window.close();
    EXPECT_TRUE(refused(ncclCommWindowDeregister(rank.comm, window.handle), ncclInvalidArgument, "deregistered"));
    stale.push_back(window.handle);
  }
}

SCENARIO(Handles, OfAnotherKindOrCommunicatorAreRefused) {
  const Window window(rank, 64, MemoryKind::Plain);
  ncclComm_t other = nullptr;
  NCCL_OK(ncclCommSplit(rank.comm, rank.index, 0, &other, nullptr));
  void* address = nullptr;
  const auto bad = [](ncclResult_t result, const char* words) { return refused(result, ncclInvalidArgument, words); };
  EXPECT_TRUE(bad(ncclCommWindowDeregister(other, window.handle), "another one registered it"));
  EXPECT_TRUE(bad(ncclCommWindowDeregister(other, reinterpret_cast<ncclWindow_t>(other)), "not a window"));
  EXPECT_TRUE(bad(ncclCommDestroy(reinterpret_cast<ncclComm_t>(window.handle)), "not a live communicator"));
  EXPECT_TRUE(bad(tuttiMemoryDestroy(reinterpret_cast<tuttiMemory_t>(window.handle)), "of another kind"));
  NCCL_OK(ncclWinGetUserPtr(rank.comm, window.handle, &address));
  EXPECT_EQ(address, window.at(0, 0).data);
  NCCL_OK(ncclCommDestroy(other));
  window.close();
}

TEST(OneSided, SignalsNeedNoWindowEvenFromOneThreadOrAlone) {
  for (const int ranks : job_sizes({1, 2})) {
    Job job(spread(ranks));
    ncclCommProperties_t properties = NCCL_COMM_PROPERTIES_INITIALIZER;
    NCCL_OK(ncclCommQueryProperties(job[0].comm, &properties));
    EXPECT_TRUE(properties.hostRmaSupport);
    grouped([&] {
      for (int rank = 0; rank < ranks; ++rank)
        NCCL_OK(ncclSignal(next(job[rank]), 0, 0, 0, job[rank].comm, job[rank].stream));
    });
    job.run([](Rank& rank) {
      NCCL_OK(wait_for(rank, previous(rank)));
      NCCL_OK(tuttiCommFlush(rank.comm));
    });
  }
}

Job job_with_signals(const std::function<int(int rank)>& indices) {
  return {spread(), [&](ncclComm_t* comm, ncclUniqueId id, int rank) {
            ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
            config.numRmaCtx = 2;
            config.numRmaSig = indices(rank);
            return ncclCommInitRankConfig(comm, options().ranks, id, rank, &config);
          }};
}

TEST(OneSided, EachSignalIndexAndContextCountsApart) {
  job_with_signals([](int) { return 3; }).run([](Rank& rank) {
    const Window window(rank, 64, MemoryKind::Library);
    const Array<std::uint8_t> source = rank.array(Bytes(8));
    // Each wait comes while all the other signals have one to spare, which must not let it pass before the put.
    for (int signal = 0; signal < 6; ++signal)
      NCCL_OK(ncclSignal(next(rank), signal % 3, signal / 3, 0, rank.comm, rank.stream));
    for (int signal = 0; signal < 6; ++signal) {
      if (rank.index == 0) std::this_thread::sleep_for(20ms);
      rank.write(source, pattern(8, 10 * rank.index + signal));
      NCCL_OK(ncclPutSignal(source.data, 8, ncclUint8, next(rank), window.handle, 8 * signal, signal % 3, signal / 3, 0,
                            rank.comm, rank.stream));
      ncclWaitSignalDesc_t wait{2, previous(rank), signal % 3, signal / 3};
      NCCL_OK(ncclWaitSignal(1, &wait, rank.comm, rank.stream));
      EXPECT_EQ(rank.read(window.at(8 * signal, 8)), pattern(8, 10 * previous(rank) + signal));
    }
    EXPECT_TRUE(refused(ncclSignal(0, 3, 0, 0, rank.comm, rank.stream), ncclInvalidArgument, "sigIdx is 3"));
    EXPECT_TRUE(refused(ncclSignal(0, 0, 2, 0, rank.comm, rank.stream), ncclInvalidArgument, "ctx is 2"));
    window.close();
  });
}

TEST(OneSided, RanksWithOtherNumbersOfSignalsShareOnlyTheFirst) {
  job_with_signals([](int rank) { return 2 + rank; }).run([](Rank& rank) {
    NCCL_OK(ncclSignal(next(rank), 0, 0, 0, rank.comm, rank.stream));
    NCCL_OK(wait_for(rank, previous(rank)));
    EXPECT_TRUE(refused(ncclSignal(next(rank), 1, 0, 0, rank.comm, rank.stream), ncclInvalidUsage, "numRmaSig"));
    rank.barrier();
  });
}

/// How often each thread that serves staged puts has gone to sleep, by its folder in /proc.
std::map<std::string, long> naps_of_staging_threads() {
  std::map<std::string, long> naps;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream status(task.path() / "status");
    std::string word;
    if (!(status >> word >> word) || word != "tutti-rma") continue;
    while (status >> word)
      if (word == "voluntary_ctxt_switches:") status >> naps[task.path()];
  }
  return naps;
}

TEST(Staging, StaysAlertThroughAnyPauseWhileWorkIsQueuedAndRestsWhenNoneIs) {
  const auto of_other_jobs = naps_of_staging_threads();
  const auto naps = [&] {
    long sum = 0;
    for (const auto& [thread, count] : naps_of_staging_threads()) sum += of_other_jobs.contains(thread) ? 0 : count;
    return sum;
  };
  const auto naps_late_in_a_pause = [&] {
    std::this_thread::sleep_for(300ms);
    const long before = naps();
    std::this_thread::sleep_for(300ms);
    return naps() - before;
  };
  long while_queued = 0, while_idle = 0, in_all = 0;
  Job(spread(2)).run([&](Rank& rank) {
    const Window window(rank, 64, MemoryKind::Plain);
    if (rank.index == 0) {
      NCCL_OK(window.put(rank.array(pattern(64, 1)), 1, 0));
      NCCL_OK(wait_for(rank, 1));  // Stays queued until rank 1 has measured.
    } else if (rank.index == 1) {
      NCCL_OK(wait_for(rank, 0));
      EXPECT_EQ(rank.read(window.at(0, 64)), pattern(64, 1));
      while_queued = naps_late_in_a_pause();
      NCCL_OK(ncclSignal(0, 0, 0, 0, rank.comm, rank.stream));
      while_idle = naps_late_in_a_pause();
      in_all = naps();
    }
    NCCL_OK(tuttiCommFlush(rank.comm));
    window.close();
  });
  if (in_all == 0) GTEST_SKIP() << "this system does not count a thread's context switches";
  EXPECT_GT(while_queued, 60);
  EXPECT_LT(while_idle, 30);  // Each nap is 16 ms.
}

}  // namespace
}  // namespace tutti::test
