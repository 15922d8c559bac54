// The part of CUDA's runtime that the harness uses. The real one needs undocumented tables from the driver.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <bit>
#include <cstdio>

namespace {

/// The two APIs number their errors alike.
cudaError_t translated(CUresult result) { return static_cast<cudaError_t>(result); }

CUdeviceptr number(const void* address) { return std::bit_cast<CUdeviceptr>(address); }

/// A thread that has chosen no device gets the first.
void need_context() {
  CUcontext current = nullptr;
  cuCtxGetCurrent(&current);
  if (current == nullptr) cudaSetDevice(0);
}

}  // namespace

#define FORWARD(call) \
  { return need_context(), translated(call); }

const char* cudaGetErrorName(cudaError_t error) {
  thread_local char name[32];
  std::snprintf(name, sizeof name, "CUDA error %d", error);
  return name;
}

cudaError_t cudaGetDeviceCount(int* count) {
  const CUresult started = cuInit(0);
  return translated(started != CUDA_SUCCESS ? started : cuDeviceGetCount(count));
}

cudaError_t cudaSetDevice(int device) {
  CUcontext context = nullptr;
  const CUresult retained = cuDevicePrimaryCtxRetain(&context, device);
  return translated(retained != CUDA_SUCCESS ? retained : cuCtxSetCurrent(context));
}

// clang-format off
cudaError_t cudaGetDevice(int* device) FORWARD(cuCtxGetDevice(device))

cudaError_t cudaMalloc(void** data, size_t bytes) FORWARD(cuMemAlloc(reinterpret_cast<CUdeviceptr*>(data), bytes))
cudaError_t cudaMallocAsync(void** data, size_t bytes, cudaStream_t) { return cudaMalloc(data, bytes); }
cudaError_t cudaHostAlloc(void** data, size_t bytes, unsigned flags) FORWARD(cuMemHostAlloc(data, bytes, flags))
cudaError_t cudaMallocManaged(void** data, size_t bytes, unsigned) { return cudaHostAlloc(data, bytes, 0); }
cudaError_t cudaFree(void* data) FORWARD(cuMemFree(number(data)))
cudaError_t cudaFreeHost(void* data) FORWARD(cuMemFreeHost(data))
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) FORWARD(cuMemGetInfo(free, total))

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) FORWARD(cuStreamCreate(stream, flags))
cudaError_t cudaStreamSynchronize(cudaStream_t stream) FORWARD(cuStreamSynchronize(stream))
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t stream)
    FORWARD(cuMemcpyAsync(number(to), number(from), bytes, stream))
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream)
    FORWARD(cuMemsetD8Async(number(to), value, bytes, stream))
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument)
    FORWARD(cuLaunchHostFunc(stream, function, argument))

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode)
    FORWARD(cuStreamBeginCapture(stream, static_cast<CUstreamCaptureMode>(mode)))
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) FORWARD(cuStreamEndCapture(stream, graph))
cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count)
    FORWARD(cuGraphGetNodes(graph, nodes, count))
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags)
    FORWARD(cuGraphInstantiateWithFlags(executable, graph, flags))
cudaError_t cudaGraphUpload(cudaGraphExec_t, cudaStream_t) { return cudaSuccess; }
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) FORWARD(cuGraphLaunch(executable, stream))
cudaError_t cudaGraphDestroy(cudaGraph_t graph) FORWARD(cuGraphDestroy(graph))
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) FORWARD(cuGraphExecDestroy(executable))
    // clang-format on
