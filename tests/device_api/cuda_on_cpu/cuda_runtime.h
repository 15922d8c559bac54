// Enough of CUDA C++ for one CPU thread to run NVIDIA's device headers as a kernel of one thread.
#pragma once
#include <algorithm>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <cuda/atomic>
#include <new>
#include <utility>

#define __CUDACC__ 1
#define __host__
#define __device__
#define __shared__ static thread_local
#define __forceinline__ inline
#define __align__(bytes) alignas(bytes)

// PTX becomes nothing. What the tests run needs none of its results.
#define asm(...) asm("")
#define volatile(...) ("")

using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
using std::min;

struct uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct alignas(16) ulong2 {
  unsigned long x, y;
};
using ulonglong2 = ulong2;
inline constexpr uint4 threadIdx{}, blockDim{1};

template <class T>
T __ldg(const T* from) {
  return *from;
}

/// The proxy polls each word.
inline void __stwt(uint4* to, uint4 value) {
  std::uint64_t words[2];
  std::memcpy(words, &value, sizeof words);
  for (int i = 0; i < 2; ++i) __atomic_store_n(reinterpret_cast<std::uint64_t*>(to) + i, words[i], __ATOMIC_RELEASE);
}

template <class T>
T __shfl_sync(unsigned /*mask*/, T value, int /*lane*/, int /*width*/ = 32) {
  return value;
}
inline unsigned __ballot_sync(unsigned /*mask*/, bool vote) { return vote ? 1 : 0; }
inline unsigned __activemask() { return 1; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline void __syncwarp(unsigned /*mask*/ = 1) {}
inline void __syncthreads() {}

// Named by code that the tests do not run.
int __ffs(unsigned bits);
unsigned __fns(unsigned mask, unsigned base, int offset);
long long clock64();
void __barrier_sync_count(unsigned id, unsigned threads);
