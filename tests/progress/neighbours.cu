#include <cuda_runtime.h>

#include <atomic>
#include <thread>

#include "harness/support.hpp"
#include "neighbours.hpp"

namespace tutti::test {
namespace {

void require(cudaError_t result, const char* call) {
  if (result != cudaSuccess) throw Failure(join(call, " gave ", cudaGetErrorName(result)));
}
#define CUDA_OK(call) require(call, #call)

__global__ void double_values(int* values, int count) {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) values[i] *= 2;
}

__global__ void spin_for(int milliseconds) {
  for (int i = 0; i < milliseconds * 10; ++i) __nanosleep(100'000);
}

__global__ void __launch_bounds__(1024) hold(int* words) {
  if (threadIdx.x == 0) {
    static_cast<volatile int*>(words)[1 + blockIdx.x + (gridDim.x == 1 ? 0 : 1)] = 1;
    while (static_cast<volatile int*>(words)[0] == 0) __nanosleep(100'000);
  }
  __syncthreads();
}

__device__ int laps;

__global__ void go_round(cudaGraphConditionalHandle again, int times) {
  cudaGraphSetConditional(again, ++laps % times != 0 ? 1 : 0);
}

int attribute(cudaDeviceAttr which) {
  int gpu = 0, value = 0;
  CUDA_OK(cudaGetDevice(&gpu));
  CUDA_OK(cudaDeviceGetAttribute(&value, which, gpu));
  return value;
}

}  // namespace

void load_neighbours() {
  cudaFuncAttributes ignored{};
  CUDA_OK(cudaFuncGetAttributes(&ignored, double_values));
  CUDA_OK(cudaFuncGetAttributes(&ignored, spin_for));
}

void double_as_dependent(int* values, int count, cudaStream_t stream) {
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{4096, 256, 0, stream, &early, attribute(cudaDevAttrComputeCapabilityMajor) >= 9};
  CUDA_OK(cudaLaunchKernelEx(&config, double_values, values, count));
}

void spin(std::chrono::milliseconds time, cudaStream_t stream) {
  spin_for<<<1, 1, 0, stream>>>(static_cast<int>(time.count()));
  CUDA_OK(cudaGetLastError());
}

Hog::Hog(bool leaves_half) {
  const int multiprocessors = attribute(cudaDevAttrMultiProcessorCount);
  const int all_shared_memory = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  CUDA_OK(cudaHostAlloc(&words_, (1 + multiprocessors) * sizeof(int), cudaHostAllocDefault));
  std::fill_n(words_, 1 + multiprocessors, 0);
  const auto await_blocks = [&](int first, int end) {
    for (int i = first; i < end; ++i)
      while (std::atomic_ref(words_[1 + i]).load() == 0) std::this_thread::yield();
  };
  for (cudaStream_t& stream : streams_) CUDA_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CUDA_OK(cudaFuncSetAttribute(hold, cudaFuncAttributeMaxDynamicSharedMemorySize, all_shared_memory));
  hold<<<multiprocessors - 1, 32, all_shared_memory, streams_[0]>>>(words_);
  CUDA_OK(cudaGetLastError());
  await_blocks(1, multiprocessors);
  if (!leaves_half) return;
  // Every block takes 1 KiB of shared memory besides its own, so this leaves enough for just one.
  hold<<<1, 32, all_shared_memory - 1024, streams_[1]>>>(words_);
  CUDA_OK(cudaGetLastError());
  await_blocks(0, 1);
}

Hog::~Hog() {
  std::atomic_ref(words_[0]).store(1);
  for (cudaStream_t stream : streams_) {
    cudaStreamSynchronize(stream);
    cudaStreamDestroy(stream);
  }
  cudaFreeHost(words_);
}

Graph capture_in_loop(cudaStream_t stream, int times, const Action& calls) {
  cudaGraph_t made = nullptr;
  CUDA_OK(cudaGraphCreate(&made, 0));
  const std::shared_ptr<CUgraph_st> graph(made, cudaGraphDestroy);
  cudaGraphNodeParams loop{cudaGraphNodeTypeConditional};
  CUDA_OK(cudaGraphConditionalHandleCreate(&loop.conditional.handle, made, 1, cudaGraphCondAssignDefault));
  loop.conditional.type = cudaGraphCondTypeWhile;
  loop.conditional.size = 1;
  cudaGraphNode_t node = nullptr;
#if CUDART_VERSION >= 13000
  CUDA_OK(cudaGraphAddNode(&node, made, nullptr, nullptr, 0, &loop));
#else
  CUDA_OK(cudaGraphAddNode(&node, made, nullptr, 0, &loop));
#endif

  cudaGraph_t body = loop.conditional.phGraph_out[0];
  CUDA_OK(cudaStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0, cudaStreamCaptureModeRelaxed));
  calls();
  go_round<<<1, 1, 0, stream>>>(loop.conditional.handle, times);
  CUDA_OK(cudaStreamEndCapture(stream, &body));
  cudaGraphExec_t instance = nullptr;
  CUDA_OK(cudaGraphInstantiateWithFlags(&instance, made, 0));
  return {[executable = std::shared_ptr<CUgraphExec_st>(instance, cudaGraphExecDestroy)](cudaStream_t on) {
    CUDA_OK(cudaGraphLaunch(executable.get(), on));
  }};
}

}  // namespace tutti::test
