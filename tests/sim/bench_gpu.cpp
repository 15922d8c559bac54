// Takes the place of bench/gpu.cu, whose kernels need CUDA's own runtime. A simulated GPU's memory is the CPU's too.
#include <cuda_runtime_api.h>

#include <stdexcept>

#include "bench/device.hpp"

namespace tutti::bench {
namespace {

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorName(result));
}

class SimulatedGpu final : public Gpu {
 public:
  explicit SimulatedGpu(int ordinal) : ordinal_(ordinal) {
    make_current();
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
  }

  std::string model() const override { return "simulated GPU"; }
  int multiprocessors() const override { return 132; }
  std::size_t bytes_in_use() const override { return 0; }
  void make_current() override { check(cudaSetDevice(ordinal_)); }
  cudaStream_t stream() const override { return stream_; }
  void wait() override { check(cudaStreamSynchronize(stream_)); }

  Buffer allocate(std::size_t bytes) override {
    void* data = nullptr;
    check(cudaMalloc(&data, bytes));
    return {static_cast<std::byte*>(data), cudaFree};
  }

  void fill(std::byte* elements, std::size_t count, const Pattern& pattern) override {
    wait();
    host_->fill(elements, count, pattern);
  }

  std::size_t count_wrong(const std::byte* elements, std::size_t count, const Pattern& expected) override {
    wait();
    return host_->count_wrong(elements, count, expected);
  }

  void mark(int index) override { host_->mark(index); }
  double microseconds_after(int index) const override { return host_->microseconds_after(index); }

  void queue_empty_kernel() override {}
  void queue_copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_));
  }

  void begin_capture() override { check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal)); }

  Graph end_capture() override {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t instance = nullptr;
    if (cudaStreamEndCapture(stream_, &graph) != cudaSuccess) return {};
    check(cudaGraphInstantiateWithFlags(&instance, graph, 0));
    check(cudaGraphDestroy(graph));
    const std::shared_ptr<CUgraphExec_st> runnable(instance, cudaGraphExecDestroy);
    return [this, runnable] { check(cudaGraphLaunch(runnable.get(), stream_)); };
  }

 private:
  int ordinal_;
  cudaStream_t stream_ = nullptr;
  std::unique_ptr<Device> host_ = open_host();
};

}  // namespace

int gpu_count() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

std::unique_ptr<Gpu> open_gpu(int ordinal) { return std::make_unique<SimulatedGpu>(ordinal); }

}  // namespace tutti::bench
