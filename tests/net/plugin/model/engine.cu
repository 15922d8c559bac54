#include <cuda.h>
#include <cuda_runtime.h>
#include <dlfcn.h>

#include <string>

#include "engine.hpp"
#include "letter.hpp"

namespace tutti::model {
namespace {

constexpr int kTeamThreads = 512;
constexpr int kTeamsInBlock = 2;  // Fewer blocks leave the ranks more multiprocessors.
constexpr std::size_t kAddresses = std::size_t{2} << 30;

__device__ void sync_team() { asm volatile("bar.sync %0, %1;" ::"r"(1 + threadIdx.y), "n"(kTeamThreads) : "memory"); }

/// A copy with another number means "stop".
__device__ Worker::Copy await_copy(const Worker& worker, std::uint32_t number, const volatile std::uint32_t& stop) {
  constexpr int kPollsForOneOfStop = 64;
  Worker::Copy copy;
  for (unsigned polls = 1;; ++polls) {
    asm volatile("ld.volatile.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(copy.from), "=r"(copy.to), "=r"(copy.bytes), "=r"(copy.number)
                 : "l"(&worker.copies[number % Worker::kDepth])
                 : "memory");
    if (copy.number == number || (polls % kPollsForOneOfStop == 0 && stop != 0)) return copy;
  }
}

/// Loads pass by the multiprocessor's cache, which may hold an earlier message.
template <class Word>
__device__ void copy_words(char* to, const char* from, std::uint32_t count) {
  constexpr int kInFlight = 8;
  for (std::uint32_t first = threadIdx.x; first < count; first += kInFlight * kTeamThreads) {
    Word words[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i)
      words[i] = __ldcg(reinterpret_cast<const Word*>(from) + min(first + i * kTeamThreads, count - 1));
#pragma unroll
    for (int i = 0; i < kInFlight; ++i)
      if (first + i * kTeamThreads < count) reinterpret_cast<Word*>(to)[first + i * kTeamThreads] = words[i];
  }
}

__global__ void __launch_bounds__(kTeamThreads* kTeamsInBlock) engine(Queues* queues, char* memory) {
  __shared__ Worker::Copy current[kTeamsInBlock];
  // A rank's workers lie in different blocks.
  Worker& worker = queues->workers[threadIdx.y * gridDim.x + blockIdx.x];
  volatile std::uint32_t& done = worker.done;
  for (std::uint32_t number = done + 1;; ++number) {
    if (threadIdx.x == 0) current[threadIdx.y] = await_copy(worker, number, queues->stop);
    sync_team();
    const Worker::Copy copy = current[threadIdx.y];
    if (copy.number != number) return;
    const std::uint32_t vectors = (copy.from | copy.to) % sizeof(uint4) == 0 ? copy.bytes / sizeof(uint4) : 0;
    const std::uint32_t whole = vectors * sizeof(uint4);
    copy_words<uint4>(memory + copy.to, memory + copy.from, vectors);
    copy_words<char>(memory + copy.to + whole, memory + copy.from + whole, copy.bytes - whole);
    sync_team();
    if (threadIdx.x != 0) continue;
    __threadfence_system();
    done = number;
  }
}

void check(int result, const char* call) {
  require(result == 0, (std::string(call) + " failed with error " + std::to_string(result)).c_str());
}

#define RUNTIME(function, ...) check(function(__VA_ARGS__), #function)
#define DRIVER(function, ...)                                                                                   \
  check(reinterpret_cast<decltype(&function)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), #function))(__VA_ARGS__), \
        #function)

CUdeviceptr base = 0;
std::size_t mapped = 0;

}  // namespace

void stop_engine(Queues& queues) {
  if (base == 0) return;
  std::atomic_ref(queues.stop) = 1;
  RUNTIME(cudaDeviceSynchronize);
  std::atomic_ref(queues.stop) = 0;
}

std::uint32_t give_to_engine(Queues& queues, int descriptor, std::size_t bytes) {
  stop_engine(queues);  // Mapping might wait for it.
  if (base == 0) {
    RUNTIME(cudaHostRegister, &queues, sizeof queues, cudaHostRegisterMapped);
    DRIVER(cuMemAddressReserve, &base, kAddresses, 0, 0, 0);
  }
  require(mapped + bytes <= kAddresses, "the ranks registered too much GPU memory");
  CUmemGenericAllocationHandle handle = 0;
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  DRIVER(cuMemImportFromShareableHandle, &handle, reinterpret_cast<void*>(std::intptr_t{descriptor}),
         CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  DRIVER(cuMemMap, base + mapped, bytes, 0, handle, 0);
  DRIVER(cuMemSetAccess, base + mapped, bytes, &access, 1);

  void* on_gpu = nullptr;
  RUNTIME(cudaHostGetDevicePointer, &on_gpu, &queues, 0);
  engine<<<kWorkers / kTeamsInBlock, dim3(kTeamThreads, kTeamsInBlock)>>>(static_cast<Queues*>(on_gpu),
                                                                          reinterpret_cast<char*>(base));
  RUNTIME(cudaGetLastError);
  mapped += bytes;
  return mapped - bytes;
}

}  // namespace tutti::model
