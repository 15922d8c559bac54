// A kernel is a class with `Arguments` and `static void run(const Grid&, const Arguments&)`. A module is a file that
// lists kernels; nvcc compiles it to a fat binary, and the C++ compiler to a table of host functions.
#pragma once
#include <tutti/team.hpp>

namespace tutti {

/// No block takes more than half a multiprocessor's registers, which leaves room for other work beside it.
inline constexpr int kMaxWarpsPerBlock = 16;
inline constexpr int kBlocksPerMultiprocessor = 2;

/// One warp among those that share a piece of work.
struct WarpGroup {
  int warp;
  int warps;
};

/// Where a team stands in its launch. The host backend runs the blocks one after another, with one thread each.
struct Grid {
  int block;
  int blocks;
  int warp_in_block = 0;

  TUTTI_HD int warp() const { return block * Block::warps() + warp_in_block; }
  TUTTI_HD WarpGroup warp_group() const { return {warp(), blocks * Block::warps()}; }

  /// Has the first warp call `log`. Its block starts first, so the call is logged even if the others find no room.
  template <class Log>
  TUTTI_HD void once(const Log& log) const {
    if (block != 0 || warp_in_block != 0) return;
    log();
    Warp::sync();
  }

  /// A launch may start while the kernel before it is still running. This waits for that kernel's end, and must come
  /// before any access to memory that it could write.
  TUTTI_HD void pdl_wait() const {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  }
};

/// One T for a whole block, and the same one for every BlockShared<T> of a kernel. It starts uninitialised. On a GPU it
/// lies in shared memory, which unlike the cache survives an acquire.
template <class T>
class BlockShared {
 public:
#ifdef __CUDA_ARCH__
  TUTTI_HD T& operator*() {
    alignas(T) __shared__ std::byte bytes[sizeof(T)];
    return *reinterpret_cast<T*>(bytes);
  }
#else
#ifdef __SANITIZE_ADDRESS__
  /// What is read before it is written then misleads every time.
  BlockShared() { __builtin_memset(static_cast<void*>(&value_), 0xa5, sizeof value_); }
#endif
  TUTTI_HD T& operator*() { return value_; }

 private:
  T value_;
#endif
};

/// Copies the first `bytes`. The whole block calls it, and syncs before it reads `to`.
template <class T>
TUTTI_HD void copy_in_block(T& to, const T& from, int bytes) {
  static_assert(alignof(T) >= sizeof(std::uint64_t));
#ifdef __CUDA_ARCH__
  for (int i = Block::thread(); i < bytes / 8; i += Block::threads())
    reinterpret_cast<std::uint64_t*>(&to)[i] = reinterpret_cast<const std::uint64_t*>(&from)[i];
#else
  if (Block::thread() == 0) __builtin_memcpy(&to, &from, bytes);
#endif
}

/// One compiled variant of a kernel. A kernel's variants form an array, which ends with a null symbol.
struct KernelVariant {
  const char* symbol;  ///< In the fat binary. Profilers take `^nccl.*Kernel` for communication.
  void (*run)(const Grid& grid, const void* arguments);
  int serves;  ///< Which calls, for whoever chooses among the variants.
};

using Kernel = const KernelVariant*;

struct Module {
  const void* fat_binary;  ///< Null in a build without CUDA.
  const Kernel* kernels;   ///< Ends with null.
};

template <class Kernel>
void run_on_host(const Grid& grid, const void* arguments) {
  Kernel::run(grid, *static_cast<const typename Kernel::Arguments*>(arguments));
}

}  // namespace tutti

// TUTTI_MODULE(module, KERNELS) defines `module_module`, and for each kernel an array `name_kernel`. Users declare
// those extern, so a misspelt kernel does not link.
//   KERNELS(X) must call X(name, VARIANTS, arguments...) for each kernel.
//   VARIANTS(X, name, arguments...) must call X(symbol, serves, class) for each variant.
// clang-format off
#define TUTTI_ONE_VARIANT(X, name, ...) X(name, 0, __VA_ARGS__)

#ifdef __CUDACC__
#define TUTTI_VARIANT(symbol, serves, ...) \
  extern "C" __global__ void __launch_bounds__(kMaxWarpsPerBlock * 32, kBlocksPerMultiprocessor) \
  ncclTuttiKernel_##symbol(const __grid_constant__ __VA_ARGS__::Arguments arguments) { \
    __VA_ARGS__::run({static_cast<int>(blockIdx.x), static_cast<int>(gridDim.x), Block::warp()}, arguments); \
  }
#define TUTTI_KERNEL(name, VARIANTS, ...) VARIANTS(TUTTI_VARIANT, name, __VA_ARGS__)
#define TUTTI_MODULE(module, KERNELS) KERNELS(TUTTI_KERNEL)
#else
#ifdef TUTTI_CUDA
#define TUTTI_FAT_BINARY(module) fat_binary_##module
#else
#define TUTTI_FAT_BINARY(module) nullptr
#endif
#define TUTTI_VARIANT(symbol, serves, ...) {"ncclTuttiKernel_" #symbol, run_on_host<__VA_ARGS__>, serves},
#define TUTTI_KERNEL(name, VARIANTS, ...) \
  extern const KernelVariant name##_kernel[] = {VARIANTS(TUTTI_VARIANT, name, __VA_ARGS__) {}};
#define TUTTI_KERNEL_NAME(name, ...) name##_kernel,
#define TUTTI_MODULE(module, KERNELS) \
  KERNELS(TUTTI_KERNEL) \
  extern "C" const char fat_binary_##module[]; \
  constexpr Kernel module##_kernels[] = {KERNELS(TUTTI_KERNEL_NAME) nullptr}; \
  extern const Module module##_module = {TUTTI_FAT_BINARY(module), module##_kernels};
#endif
// clang-format on
