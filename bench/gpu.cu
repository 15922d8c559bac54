#include <cuda_runtime.h>

#include <array>
#include <stdexcept>
#include <type_traits>

#include "bench/device.hpp"
#include "bench/elements.hpp"

namespace tutti::bench {
namespace {

constexpr int kBlocks = 1024;
constexpr int kThreads = 256;

void check(cudaError_t result, const char* attempt) {
  if (result != cudaSuccess) throw std::runtime_error(std::string(attempt) + ": " + cudaGetErrorString(result));
}

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// In GPU memory, for the two kernels.
struct Scratch {
  std::uint64_t bits[kPeriod];
  unsigned long long wrong;
};

__device__ Stride own_stride(std::size_t count) {
  return {std::size_t{blockIdx.x} * kThreads + threadIdx.x, std::size_t{kBlocks} * kThreads, count};
}

template <class Element>
__global__ void fill_kernel(Element* elements, std::size_t count, const Scratch* scratch) {
  fill_elements(elements, own_stride(count), scratch->bits);
}

template <class Element>
__global__ void check_kernel(const Element* elements, std::size_t count, std::uint64_t tolerance, Scratch* scratch) {
  const std::size_t wrong = count_wrong_elements(elements, own_stride(count), scratch->bits, tolerance);
  if (wrong != 0) atomicAdd(&scratch->wrong, wrong);
}

__global__ void empty_kernel() {}

class CudaGpu final : public Gpu {
 public:
  explicit CudaGpu(int ordinal) : ordinal_(ordinal) {
    make_current();
    check(cudaGetDeviceProperties(&properties_, ordinal), "cannot query the GPU");
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cannot create a stream");
    stream_ = {stream, cudaStreamDestroy};
    for (Owned<cudaEvent_t>& mark : marks_) {
      cudaEvent_t event = nullptr;
      check(cudaEventCreate(&event), "cannot create an event");
      mark = {event, cudaEventDestroy};
    }
    scratch_ = std::reinterpret_pointer_cast<Scratch>(allocate(sizeof(Scratch)));
    queue_empty_kernel();  // Loads it now. Later, that could wait for a peer's kernel that waits for ours.
    wait();
  }

  std::string model() const override { return properties_.name; }
  int multiprocessors() const override { return properties_.multiProcessorCount; }
  void make_current() override { check(cudaSetDevice(ordinal_), "cannot use the GPU"); }
  cudaStream_t stream() const override { return stream_.get(); }

  Buffer allocate(std::size_t bytes) override {
    std::byte* data = nullptr;
    check(cudaMalloc(&data, bytes), "cannot allocate GPU memory");
    return {data, cudaFree};
  }

  std::size_t bytes_in_use() const override {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "cannot query GPU memory");
    return total - free;
  }

  void fill(std::byte* elements, std::size_t count, const Pattern& pattern) override {
    upload(pattern);
    with_element(pattern.width, [&](auto element) {
      auto* const typed = reinterpret_cast<decltype(element)*>(elements);
      fill_kernel<<<kBlocks, kThreads, 0, stream()>>>(typed, count, scratch_.get());
    });
    check(cudaGetLastError(), "cannot fill a buffer");
    wait();
  }

  std::size_t count_wrong(const std::byte* elements, std::size_t count, const Pattern& expected) override {
    upload(expected);
    check(cudaMemsetAsync(&scratch_->wrong, 0, sizeof(Scratch::wrong), stream()), "cannot clear a counter");
    with_element(expected.width, [&](auto element) {
      const auto* const typed = reinterpret_cast<const decltype(element)*>(elements);
      check_kernel<<<kBlocks, kThreads, 0, stream()>>>(typed, count, expected.tolerance, scratch_.get());
    });
    check(cudaGetLastError(), "cannot check a buffer");
    unsigned long long wrong = 0;
    copy(&wrong, &scratch_->wrong, sizeof wrong);
    wait();
    return wrong;
  }

  void queue_copy(std::byte* to, const std::byte* from, std::size_t bytes) override { copy(to, from, bytes); }

  void queue_empty_kernel() override {
    empty_kernel<<<1, 1, 0, stream()>>>();
    check(cudaGetLastError(), "cannot launch an empty kernel");
  }

  void begin_capture() override {
    check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeThreadLocal), "cannot start a capture");
  }

  /// Uploads the graph too, since doing so at its first launch could wait for a peer's kernel that waits for ours.
  Graph end_capture() override {
    cudaGraph_t captured = nullptr;
    if (cudaStreamEndCapture(stream(), &captured) != cudaSuccess) {
      cudaGetLastError();
      return {};
    }
    const Owned<cudaGraph_t> graph(captured, cudaGraphDestroy);
    cudaGraphExec_t instance = nullptr;
    check(cudaGraphInstantiateWithFlags(&instance, graph.get(), 0), "cannot instantiate a graph");
    const Owned<cudaGraphExec_t> runnable(instance, cudaGraphExecDestroy);
    check(cudaGraphUpload(instance, stream()), "cannot upload a graph");
    return [this, runnable] { check(cudaGraphLaunch(runnable.get(), stream()), "cannot launch a graph"); };
  }

  void mark(int index) override { check(cudaEventRecord(marks_.at(index).get(), stream()), "cannot record an event"); }
  void wait() override { check(cudaStreamSynchronize(stream()), "the stream failed"); }

  double microseconds_after(int index) const override {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, marks_.at(index).get(), marks_.at(index + 1).get()),
          "cannot read a time");
    return milliseconds * 1e3;
  }

 private:
  void copy(void* to, const void* from, std::size_t bytes) {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()), "cannot copy");
  }

  void upload(const Pattern& pattern) { copy(scratch_->bits, pattern.bits.data(), sizeof(Scratch::bits)); }

  int ordinal_;
  cudaDeviceProp properties_{};
  Owned<cudaStream_t> stream_;
  std::array<Owned<cudaEvent_t>, kTimedBatches + 1> marks_;
  std::shared_ptr<Scratch> scratch_;
};

}  // namespace

int gpu_count() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

std::unique_ptr<Gpu> open_gpu(int ordinal) { return std::make_unique<CudaGpu>(ordinal); }

}  // namespace tutti::bench
