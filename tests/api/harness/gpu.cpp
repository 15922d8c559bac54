#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <vector>

#include "device.hpp"
#include "support.hpp"

namespace tutti::test {
namespace {

void require(cudaError_t result, const char* call) {
  if (result != cudaSuccess) throw Failure(join(call, " gave ", cudaGetErrorName(result)));
}
#define CUDA_OK(call) require(call, #call)

int current_gpu() {
  int gpu = 0;
  CUDA_OK(cudaGetDevice(&gpu));
  return gpu;
}

/// The driver is looked up at run time, so that the tests start on a machine without one.
template <class Function, class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  auto* const function = reinterpret_cast<Function*>(dlsym(driver, name));
  if (function == nullptr) throw Failure(join("the driver has no ", name));
  CUDA_OK(cudaSetDevice(current_gpu()));  // Makes its context current.
  const CUresult result = function(arguments...);
  if (result != CUDA_SUCCESS) throw Failure(join(name, " gave error ", result));
}
#define VERSIONED_NAME(function) #function
#define DRIVER(function, ...) call_driver<decltype(function)>(VERSIONED_NAME(function), __VA_ARGS__)

Memory map_two_halves(std::size_t bytes) {
  const CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, current_gpu()};
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
  std::size_t page = 0;
  DRIVER(cuMemGetAllocationGranularity, &page, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  const std::size_t half = (bytes + 2 * page - 1) / (2 * page) * page;
  CUdeviceptr start = 0;
  DRIVER(cuMemAddressReserve, &start, 2 * half, 0, 0, 0);

  const auto map = [=] {
    for (const CUdeviceptr at : {start, start + half}) {
      CUmemGenericAllocationHandle handle = 0;
      DRIVER(cuMemCreate, &handle, half, &properties, 0);
      DRIVER(cuMemMap, at, half, 0, handle, 0);
      DRIVER(cuMemRelease, handle);
    }
    const CUmemAccessDesc access{location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    DRIVER(cuMemSetAccess, start, 2 * half, &access, 1);
  };
  const auto unmap = [=] {
    for (const CUdeviceptr at : {start, start + half}) DRIVER(cuMemUnmap, at, half);
  };
  map();
  const auto release = [=](std::byte* /*data*/) {
    unmap();
    DRIVER(cuMemAddressFree, start, 2 * half);
  };
  return {{std::bit_cast<std::byte*>(start), release}, [=] {
            unmap();
            map();
          }};
}

void count_kernels(cudaGraph_t captured, Graph& graph) {
  std::size_t count = 0;
  CUDA_OK(cudaGraphGetNodes(captured, nullptr, &count));
  std::vector<cudaGraphNode_t> nodes(count);
  if (count > 0) CUDA_OK(cudaGraphGetNodes(captured, nodes.data(), &count));
  for (cudaGraphNode_t node : nodes) {
    // The runtime knows neither the library's kernels nor the nodes of stream waits, so it cannot describe them.
    CUgraphNodeType type{};
    DRIVER(cuGraphNodeGetType, node, &type);
    if (type != CU_GRAPH_NODE_TYPE_KERNEL) continue;
    CUDA_KERNEL_NODE_PARAMS kernel{};
    DRIVER(cuGraphKernelNodeGetParams, node, &kernel);
    ++graph.kernels;
    const auto blocks = static_cast<int>(kernel.gridDimX * kernel.gridDimY * kernel.gridDimZ);
    graph.most_blocks = std::max(graph.most_blocks, blocks);
  }
}

class Gpu final : public Device {
 public:
  explicit Gpu(int count) : gpus_(count) { prepare(0); }

  bool is_gpu() const override { return true; }
  int count() const override { return static_cast<int>(gpus_.size()); }
  int selected() const override { return count() > 1 ? current_gpu() : 0; }

  /// With one GPU it calls nothing, so a new thread stays without a context, as a user's may be.
  void select(int gpu) override {
    if (count() == 1) return;
    CUDA_OK(cudaSetDevice(gpu));
    prepare(gpu);
  }

  cudaStream_t stream(int index) const override {
    return gpus_[selected()].streams.at(count() > kStreams ? index / count() : index);
  }

  Memory allocate(std::size_t bytes, MemoryKind kind) override {
    void* data = nullptr;
    switch (kind) {
      case MemoryKind::Library:
        return Device::allocate(bytes, kind);
      case MemoryKind::Mapped:
        return map_two_halves(bytes);
      case MemoryKind::Pinned:
        CUDA_OK(cudaHostAlloc(&data, bytes, cudaHostAllocDefault));
        return {{static_cast<std::byte*>(data), cudaFreeHost}};
      case MemoryKind::Plain:
        CUDA_OK(cudaMalloc(&data, bytes));
        break;
      case MemoryKind::Pooled:
        CUDA_OK(cudaMallocAsync(&data, bytes, stream(0)));
        wait(stream(0));
        break;
      case MemoryKind::Managed:
        CUDA_OK(cudaMallocManaged(&data, bytes, cudaMemAttachGlobal));
        break;
    }
    return {{static_cast<std::byte*>(data), cudaFree}};
  }

  std::size_t used() const override {
    std::size_t bytes = 0;
    for (int gpu = 0; gpu < count(); ++gpu) {
      const Selection selection(gpu);
      std::size_t free = 0;
      std::size_t total = 0;
      CUDA_OK(cudaMemGetInfo(&free, &total));
      bytes += total - free;
    }
    return bytes;
  }

  // A copy queued behind a waiting kernel could hold up another rank's copy, on the engine that they share.
  void copy(void* to, const void* from, std::size_t bytes, cudaStream_t stream) override {
    wait(stream);
    CUDA_OK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
    wait(stream);
  }

  void wait(cudaStream_t stream) override { CUDA_OK(cudaStreamSynchronize(stream)); }

  void fill(void* to, std::byte value, std::size_t bytes, cudaStream_t stream) override {
    const Selection selection(gpu_of(stream));
    CUDA_OK(cudaMemsetAsync(to, static_cast<int>(value), bytes, stream));
  }

  void delay(std::chrono::microseconds time, cudaStream_t stream) override {
    const auto sleep = [](void* argument) {
      std::this_thread::sleep_for(std::bit_cast<std::chrono::microseconds>(argument));
    };
    CUDA_OK(cudaLaunchHostFunc(stream, sleep, std::bit_cast<void*>(time)));
  }

  Graph capture(cudaStream_t stream, const Action& calls, const Action& meet) override {
    wait(stream);
    meet();
    const auto captured = record(stream, calls);
    meet();
    cudaGraphExec_t made = nullptr;
    CUDA_OK(cudaGraphInstantiateWithFlags(&made, captured.get(), 0));
    const std::shared_ptr<CUgraphExec_st> executable(made, cudaGraphExecDestroy);
    CUDA_OK(cudaGraphUpload(made, stream));
    wait(stream);
    Graph graph{[executable](cudaStream_t on) { CUDA_OK(cudaGraphLaunch(executable.get(), on)); }};
    count_kernels(captured.get(), graph);
    meet();
    return graph;
  }

 private:
  struct OneGpu {
    std::once_flag prepared;
    std::array<cudaStream_t, kStreams> streams{};
  };

  /// Streams are made before the library makes any, so that each gets a hardware queue of its own.
  void prepare(int gpu) {
    std::call_once(gpus_[gpu].prepared, [&] {
      for (auto& stream : gpus_[gpu].streams) CUDA_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
      load_fill_kernels();
    });
  }

  int gpu_of(cudaStream_t stream) const {
    for (int gpu = 0; stream != nullptr && gpu < count(); ++gpu) {
      if (std::ranges::count(gpus_[gpu].streams, stream) > 0) return gpu;
    }
    return selected();
  }

  static std::shared_ptr<CUgraph_st> record(cudaStream_t stream, const Action& calls) {
    cudaGraph_t graph = nullptr;
    CUDA_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    try {
      calls();
    } catch (...) {
      cudaStreamEndCapture(stream, &graph);  // Later tests use this stream.
      throw;
    }
    CUDA_OK(cudaStreamEndCapture(stream, &graph));
    return {graph, cudaGraphDestroy};
  }

  /// Loading one on first use could wait for a rank's kernel.
  void load_fill_kernels() {
    const Memory scratch = allocate(1 << 20, MemoryKind::Plain);
    for (const std::size_t bytes : {1, 4, 4096, 1 << 19}) {
      for (const int offset : {0, 1}) CUDA_OK(cudaMemsetAsync(scratch.data.get() + offset, 1, bytes, stream(0)));
    }
    wait(stream(0));
  }

  std::vector<OneGpu> gpus_;
};

}  // namespace

std::unique_ptr<Device> open_gpu() {
  if (!options().child) setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0) return nullptr;
  return std::make_unique<Gpu>(count);
}

}  // namespace tutti::test
