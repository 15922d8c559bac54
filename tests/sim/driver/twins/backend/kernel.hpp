// A module lists its twins for the stand-in driver, and a block's warps share their shared memory.
#pragma once
#pragma GCC system_header

#define BlockShared OneThreadBlockShared
#include_next "backend/kernel.hpp"
#undef BlockShared

namespace tutti {

template <class T>
struct BlockShared {
  T& operator*() { return *reinterpret_cast<T*>(sim::shared_memory(sizeof(T))); }
};

template <class Kernel>
constexpr sim::Twin twin_of(const char* name) {
  const auto run = [](int block, int blocks, int warp, const void* arguments) {
    run_on_host<Kernel>({block, blocks, warp}, arguments);
  };
  return {name, run, sizeof(typename Kernel::Arguments), kMaxWarpsPerBlock};
}

}  // namespace tutti

#undef TUTTI_VARIANT
#undef TUTTI_KERNEL
#undef TUTTI_MODULE
// clang-format off
#define TUTTI_VARIANT(symbol, serves, ...) twin_of<__VA_ARGS__>("ncclTuttiKernel_" #symbol),
#define TUTTI_KERNEL(name, VARIANTS, ...) VARIANTS(TUTTI_VARIANT, name, __VA_ARGS__)
#define TUTTI_MODULE(module, KERNELS) \
  extern "C" const char fat_binary_##module[]; \
  const sim::TwinModule& module##_twins = *new sim::TwinModule(fat_binary_##module, {KERNELS(TUTTI_KERNEL)});
// clang-format on
