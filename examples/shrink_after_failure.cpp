// Four processes add up their numbers, step after step. One is killed; the others shrink it away and carry on.
//
// This runs on the host backend, so that it works anywhere. On a GPU, pass device buffers and a stream, and check
// ncclCommGetAsyncError once the stream has drained.
#include <nccl.h>
#include <sys/wait.h>
#include <tutti/status.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace {

constexpr int kRanks = 4;
constexpr int kSteps = 4;
constexpr int kVictim = 2;
constexpr int kFatalStep = 2;

void check(ncclResult_t result) {
  if (result != ncclSuccess) throw std::runtime_error(ncclGetLastError(nullptr));
}

ncclComm_t without_failed_ranks(ncclComm_t broken) {
  std::array<int, kRanks> failed{};
  int count = 0;
  check(tuttiCommGetFailedRanks(broken, /*seconds=*/2, failed.data(), &count));
  if (count == 0) throw std::runtime_error(ncclGetLastError(broken));
  ncclComm_t smaller = nullptr;
  check(ncclCommShrink(broken, failed.data(), count, &smaller, nullptr, NCCL_SHRINK_ABORT));
  check(ncclCommAbort(broken));
  return smaller;
}

void work(const ncclUniqueId& id, int rank) {
  ncclComm_t comm = nullptr;
  check(ncclCommInitRank(&comm, kRanks, id, rank));
  const int mine = rank + 1;
  int expected = kRanks * (kRanks + 1) / 2;
  for (int step = 0; step < kSteps; ++step) {
    if (rank == kVictim && step == kFatalStep) std::raise(SIGKILL);
    if (step == kFatalStep) expected -= kVictim + 1;

    const auto start = std::chrono::steady_clock::now();
    int sum = 0;
    while (ncclAllReduce(&mine, &sum, 1, ncclInt32, ncclSum, comm, nullptr) != ncclSuccess)
      comm = without_failed_ranks(comm);
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;

    if (sum != expected) throw std::runtime_error("the sum is " + std::to_string(sum));
    if (rank == 0) std::printf("step %d: sum %d after %.3f s\n", step, sum, took.count());
  }
  check(ncclCommDestroy(comm));
}

int run_rank(const ncclUniqueId& id, int rank) {
  try {
    work(id, rank);
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rank %d: %s\n", rank, error.what());
    return EXIT_FAILURE;
  }
}

}  // namespace

int main() {
  setenv("TUTTI_BACKEND", "host", 1);
  ncclUniqueId id;
  if (ncclGetUniqueId(&id) != ncclSuccess) {
    std::fprintf(stderr, "%s\n", ncclGetLastError(nullptr));
    return EXIT_FAILURE;
  }
  for (int rank = 0; rank < kRanks; ++rank)
    if (fork() == 0) return run_rank(id, rank);

  int finished = 0;
  for (int status = 0; wait(&status) > 0;) finished += status == 0 ? 1 : 0;
  std::printf("%d of %d ranks finished\n", finished, kRanks);
  return finished == kRanks - 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
