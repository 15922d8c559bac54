// The threads that drive a channel together. On a GPU a team is a warp or a block; on a CPU both are one thread.
#pragma once
#include <tutti/portable.hpp>

namespace tutti {

#ifdef __CUDA_ARCH__
inline constexpr int kWarpThreads = 32;

/// A whole warp of a one-dimensional block.
struct Warp {
  TUTTI_HD static int thread() { return static_cast<int>(threadIdx.x % kWarpThreads); }
  TUTTI_HD static void sync() { __syncwarp(); }
  TUTTI_HD static bool all(bool vote) { return __all_sync(~0U, vote); }
  /// Gives every thread thread 0's value.
  TUTTI_HD static std::uint64_t broadcast(std::uint64_t value) { return __shfl_sync(~0U, value, 0); }
  TUTTI_HD static std::uint64_t share(std::uint64_t value) { return broadcast(value); }
};

struct Block {
  TUTTI_HD static int thread() { return static_cast<int>(threadIdx.x); }
  TUTTI_HD static int threads() { return static_cast<int>(blockDim.x); }
  /// The whole warp must call it. The shuffle tells the compiler that all of its threads get the same answer.
  TUTTI_HD static int warp() { return __shfl_sync(~0U, thread() / kWarpThreads, 0); }
  TUTTI_HD static int warps() { return threads() / kWarpThreads; }
  TUTTI_HD static void sync() { __syncthreads(); }
  /// Also a sync().
  TUTTI_HD static bool all(bool vote) { return __syncthreads_and(vote); }
};
#else
inline constexpr int kWarpThreads = 1;

struct Warp {
  TUTTI_HD static int thread() { return 0; }
  TUTTI_HD static void sync() {}
  TUTTI_HD static bool all(bool vote) { return vote; }
  TUTTI_HD static std::uint64_t broadcast(std::uint64_t value) { return value; }
  TUTTI_HD static std::uint64_t share(std::uint64_t value) { return broadcast(value); }
};

struct Block {
  TUTTI_HD static int thread() { return 0; }
  TUTTI_HD static int threads() { return 1; }
  TUTTI_HD static int warp() { return 0; }
  TUTTI_HD static int warps() { return 1; }
  TUTTI_HD static void sync() {}
  TUTTI_HD static bool all(bool vote) { return vote; }
};
#endif

}  // namespace tutti
