// Notes when a stream reaches this point, for profiler plugins.
#pragma once
#include <ctime>

#include "backend/kernel.hpp"

namespace tutti {

TUTTI_HD std::uint64_t nanoseconds_now() {
#ifdef __CUDA_ARCH__
  std::uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
#else
  timespec parts{};
  clock_gettime(CLOCK_MONOTONIC, &parts);
  return static_cast<std::uint64_t>(parts.tv_sec) * 1'000'000'000 + parts.tv_nsec;
#endif
}

struct TimestampKernel {
  struct Arguments {
    std::uint64_t* nanoseconds;  ///< In host memory. The time is never zero.
  };

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    if (grid.warp() != 0 || Warp::thread() != 0) return;
    store_release(arguments.nanoseconds, nanoseconds_now());
  }
};

extern const KernelVariant timestamp_kernel[];

}  // namespace tutti
