// Whichever CUDA driver the loader finds, for tests that call it themselves.
#pragma once
#include <cuda.h>
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <stdexcept>

#include "planted.hpp"

extern "C" const char fat_binary_planted[];

namespace tutti::test {

/// Null if there is no driver, or it has no such symbol.
inline void* driver_symbol(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  return driver != nullptr ? dlsym(driver, name) : nullptr;
}

// The extra level expands cuda.h's macros first, which add the version suffixes.
#define SPELL(name) #name
#define CUDA(function, ...) reinterpret_cast<decltype(&function)>(driver_symbol(SPELL(function)))(__VA_ARGS__)
#define CUDA_OK(...) \
  if (const CUresult error = CUDA(__VA_ARGS__)) throw std::runtime_error(#__VA_ARGS__ " gave " + std::to_string(error))

/// Each test starts in GPU 0's primary context, with a stream.
class DriverTest : public testing::Test {
 protected:
  using Deed = PlantedKernel::Deed;

  void SetUp() override {
    if (driver_symbol("cuInit") == nullptr || CUDA(cuInit, 0) != CUDA_SUCCESS) GTEST_SKIP() << "needs a GPU";
    CUcontext context = nullptr;
    CUDA_OK(cuDevicePrimaryCtxRetain, &context, 0);
    CUDA_OK(cuCtxSetCurrent, context);
    stream = new_stream();
    const CUmemAllocationProp wanted = properties(0);
    CUDA_OK(cuMemGetAllocationGranularity, &page, &wanted, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  }

  static CUstream new_stream() {
    CUstream made = nullptr;
    CUDA_OK(cuStreamCreate, &made, CU_STREAM_NON_BLOCKING);
    return made;
  }

  static CUevent new_event() {
    CUevent made = nullptr;
    CUDA_OK(cuEventCreate, &made, CU_EVENT_DISABLE_TIMING);
    return made;
  }

  static CUmemAllocationProp properties(int gpu) {
    return {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu}};
  }

  /// One page of `gpu`'s memory, to which no GPU has access yet.
  CUdeviceptr map_page(int gpu) const {
    const CUmemAllocationProp wanted = properties(gpu);
    CUmemGenericAllocationHandle handle = 0;
    CUdeviceptr address = 0;
    CUDA_OK(cuMemCreate, &handle, page, &wanted, 0);
    CUDA_OK(cuMemAddressReserve, &address, page, 0, 0, 0);
    CUDA_OK(cuMemMap, address, page, 0, handle, 0);
    CUDA_OK(cuMemRelease, handle);
    return address;
  }

  CUresult grant(CUdeviceptr address, int gpu) const {
    const CUmemAccessDesc access{properties(gpu).location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return CUDA(cuMemSetAccess, address, page, &access, 1);
  }

  /// Zeroed, and open to GPU 0.
  CUdeviceptr page_of(int gpu) const {
    const CUdeviceptr address = map_page(gpu);
    EXPECT_EQ(grant(address, 0), CUDA_SUCCESS);
    CUDA_OK(cuMemsetD8Async, address, 0, page, stream);
    return address;
  }

  std::uint64_t word_at(CUdeviceptr address) const {
    std::uint64_t word = 0;
    CUDA_OK(cuMemcpyAsync, reinterpret_cast<CUdeviceptr>(&word), address, sizeof word, stream);
    CUDA_OK(cuStreamSynchronize, stream);
    return word;
  }

  static CUfunction planted_kernel() {
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    CUDA_OK(cuModuleLoadData, &module, fat_binary_planted);
    CUDA_OK(cuModuleGetFunction, &function, module, "ncclTuttiKernel_planted");
    return function;
  }

  CUresult launch(CUfunction kernel, PlantedKernel::Arguments arguments, unsigned blocks = 1,
                  unsigned warps = 1) const {
    const CUlaunchConfig config{blocks, 1, 1, 32 * warps, 1, 1, 0, stream};
    void* parameter = &arguments;
    return CUDA(cuLaunchKernelEx, &config, kernel, &parameter, nullptr);
  }

  /// Runs the planted kernel, and returns its result.
  std::uint64_t perform(Deed deed, CUdeviceptr target, unsigned blocks = 1, unsigned warps = 1) const {
    const CUdeviceptr result = page_of(0);
    const PlantedKernel::Arguments arguments{deed, reinterpret_cast<std::byte*>(target),
                                             reinterpret_cast<std::uint64_t*>(result)};
    EXPECT_EQ(launch(planted_kernel(), arguments, blocks, warps), CUDA_SUCCESS);
    return word_at(result);
  }

  CUstream stream = nullptr;
  std::size_t page = 0;
};

}  // namespace tutti::test
