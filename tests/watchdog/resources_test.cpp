#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>

#include <filesystem>
#include <fstream>

#include "faults.hpp"

namespace tutti::test {
namespace {

long entries_of(const char* directory) {
  return std::distance(std::filesystem::directory_iterator(directory), std::filesystem::directory_iterator());
}

struct Usage {
  Usage() { std::ifstream("/proc/self/statm") >> resident_pages >> resident_pages; }

  long descriptors = entries_of("/proc/self/fd");
  long threads = entries_of("/proc/self/task");
  long resident_pages = 0;
  std::size_t gpu_bytes = device().used();
};

/// Threads and sockets may take a moment to go, and a live watchdog opens a line whenever it has a question.
void expect_no_growth_since(const Usage& before) {
  constexpr std::size_t kSlack = 8 * kMiB;
  Usage after;
  eventually([&] {
    after = Usage();
    return after.descriptors <= before.descriptors && after.threads <= before.threads;
  });
  EXPECT_LE(after.descriptors, before.descriptors);
  EXPECT_LE(after.threads, before.threads);
  EXPECT_LE(after.gpu_bytes, before.gpu_bytes + kSlack);
  if (!kSanitized) {  // Sanitizers hold freed memory back.
    EXPECT_LE(after.resident_pages, before.resident_pages + static_cast<long>(kSlack) / getpagesize());
  }
}

struct Attempt {
  std::array<ncclComm_t, 2> comms{};
  std::string errors;
};

/// Makes a communicator of two from two threads, which claim to be `ranks`.
Attempt try_init(std::array<int, 2> ranks) {
  ncclUniqueId id;
  if (ncclGetUniqueId(&id) != ncclSuccess) return {.errors = ncclGetLastError(nullptr)};
  Attempt attempt;
  std::array<std::string, 2> errors;
  on_threads(2, [&](int index) {
    if (ncclCommInitRank(&attempt.comms[index], 2, id, ranks[index]) == ncclSuccess) return;
    errors[index] = ncclGetLastError(nullptr);
    attempt.comms[index] = nullptr;
  });
  attempt.errors = errors[0] + errors[1];
  return attempt;
}

void live_once(int round) {
  if (round % 4 == 3) {
    EXPECT_TRUE(mentions(try_init({0, 0}).errors, {"exactly once"}));
    return;
  }
  Job(spread(2)).run([round](Rank& rank) {
    verify(rank, {{.kind = Kind::AllReduce, .count = 1000}, {.kind = Kind::Shift, .count = 1000, .root = 1}});
    rank.barrier();
    if (round % 4 == 1) abort_comm(rank);
    if (round % 4 != 2) return;
    ncclComm_t child = nullptr;
    NCCL_OK(ncclCommSplit(rank.comm, 0, 0, &child, nullptr));
    verify(rank, rank.adopt(child, {0, 1}), {{.kind = Kind::AllReduce, .count = 1000}});
  });
}

TEST(Leaks, NoneInTwoHundredRoundsOfDestroyAbortSplitAndFailedInit) {
  for (int round = 0; round < 3; ++round) live_once(round);
  const Usage before;
  for (int round = 0; round < 200; ++round) {
    restart_clock();
    live_once(round);
  }
  expect_no_growth_since(before);
}

TEST(Leaks, NoneInManySmallCalls) {
  // That is a million with --calls=1000000.
  const std::uint64_t calls = std::max<std::uint64_t>(options().calls, kSanitized ? 2000 : 20000);
  Job job(spread(2));
  const auto make_calls = [&job](std::uint64_t count) {
    job.run([count](Rank& rank) {
      const std::array sums{Sum(rank, 16), Sum(rank, 17)};
      for (std::uint64_t call = 0; call < count; ++call) {
        if (call % 4096 == 0) restart_clock();
        NCCL_OK(sums[call % 2].enqueue());
      }
      sums[0].expect_right();
    });
  };
  make_calls(2000);  // Across hosts, the connections for confirming ops are first needed after 1,024.
  const Usage before;
  make_calls(calls);
  expect_no_growth_since(before);
}

TEST(Shortage, OfDescriptorsAtAnyStepOfInitIsAnErrorThatSaysSo) {
  if (kSanitized) GTEST_SKIP() << "sanitizers need descriptors of their own";
  run_as_processes(spread(1), {{"TUTTI_INIT_SECONDS", "0.3"}}, [](Rank&) {
    const rlimit limit{256, 256};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    for (int spare = 0; spare < 150; spare += 3) {
      restart_clock();
      std::vector<int> held;
      for (int number = 0; (number = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0;) held.push_back(number);
      for (int freed = 0; freed < spare && !held.empty(); ++freed, held.pop_back()) close(held.back());
      const Attempt attempt = try_init({0, 1});
      for (const int number : held) close(number);
      for (ncclComm_t comm : attempt.comms) ncclCommAbort(comm);
      if (attempt.errors.empty() && spare > 0) return;
      EXPECT_TRUE(mentions(attempt.errors, {"ulimit -n"})) << "with " << spare << " to spare";
    }
    ADD_FAILURE() << "init never worked";
  });
}

TEST(Shortage, OfGpuMemoryIsAnErrorThatSaysWhatWasNeeded) {
  SKIP_WITHOUT_GPU();
  std::vector<Memory> held;
  for (std::size_t bytes = 16 * kKiB * kMiB; bytes >= 2 * kMiB;) {
    try {
      held.push_back(device().allocate(bytes, MemoryKind::Plain));
    } catch (const Failure&) {
      bytes /= 2;
    }
  }
  EXPECT_TRUE(mentions(try_init({0, 1}).errors, {"bytes", "memory"}));
  held.clear();
  Job().run(sum_rightly);
}

TEST(Shortage, OfRoomInDevShmDoesNotMatterAndNoFileAppearsThere) {
  if (on_gpu()) GTEST_SKIP() << "CUDA keeps files of its own there";
  bool permitted = false;
  on_threads(1, [&permitted](int) {
    // Only this thread and those that it starts see the new mounts.
    permitted = unshare(CLONE_NEWNS) == 0 && mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
                mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=1m") == 0;
    if (!permitted) return;
    EXPECT_NO_THROW({
      Job job;
      job.run([](Rank& rank) { verify(rank, {{.kind = Kind::AllReduce, .count = 2 * kMiB}}); });
      EXPECT_EQ(entries_of("/dev/shm"), 0);
    });
  });
  if (!permitted) GTEST_SKIP() << "may not create a mount namespace";
}

}  // namespace
}  // namespace tutti::test
