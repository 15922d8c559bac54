// One library in a run: a communicator and two buffers for each of this process's ranks.
#pragma once
#include <atomic>
#include <vector>

#include "bench/harness.hpp"
#include "bench/nccl_api.hpp"

namespace tutti::bench {

struct Buffers {
  std::byte* send;
  std::byte* recv;
};

/// Every process makes the same calls on it in the same order.
class LibraryUnderTest {
 public:
  LibraryUnderTest(const Harness& harness, const NcclApi& api);

  /// Makes the communicator and its first call.
  Footprint start();

  /// Replaces the buffers with ones of `bytes` each.
  void allocate(std::size_t bytes, Registration registration);

  /// Throws after abort().
  ncclComm_t comm_of(const Rank& rank) const;

  Buffers buffers(const Rank& rank, const Cell& cell) const;

  /// Makes the cell's call `calls` times, for each of the thread's ranks.
  void issue(ThreadRanks thread_ranks, const Cell& cell, int calls) const;

  /// Returns when the thread's calls have ended, and throws if they ended in a fault.
  void wait(ThreadRanks thread_ranks) const;

  void finish();

  /// Ends calls that are stuck, from any thread. Every later call throws.
  void abort();

 private:
  struct PerRank {
    std::atomic<ncclComm_t> comm = nullptr;  ///< abort() reads it.
    std::array<Buffer, 2> buffers;
    std::array<void*, 2> handles{};
    std::array<ncclWindow_t, 2> windows{};
  };

  template <class Each>
  void together(ThreadRanks thread_ranks, bool grouped, Each each) const;
  void issue_one(const Rank& rank, const Cell& cell, Buffers buffers, std::size_t count) const;
  Buffer allocate_registrable(std::size_t bytes) const;
  void register_buffers(const Rank& rank, std::size_t bytes, Registration registration);
  void deregister_buffers(const Rank& rank);
  double gpu_bytes_in_use() const;

  const Harness& harness_;
  NcclApi api_;
  std::vector<PerRank> per_rank_;
  std::atomic<bool> aborted_ = false;
};

/// Starts a library, runs `use`, and finishes it. If any of that throws, it is aborted.
void with_library(const Harness& harness, const NcclApi& api, const std::function<void(LibraryUnderTest&)>& use);

}  // namespace tutti::bench
