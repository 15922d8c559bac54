// The way between one adapter and the GPU, through a queue pair that is connected to itself.
#pragma once
#include "transport/net/verbs/queue_pair.hpp"

namespace tutti {

class GpuLoopback {
 public:
  /// Writes to `gpu` and reads from it through the adapter. Unless every byte arrives, that is an Error: ACS or an
  /// IOMMU can let registration succeed and still lose the data.
  GpuLoopback(const Rail& rail, Device& device, const Memory& gpu, const Settings& settings);

  /// Returns when what the adapter has written to the GPU is visible to kernels. PCIe lets no read pass a write, so
  /// reading any of the GPU's memory does that.
  void flush() { read(sizeof(std::uint64_t)); }

 private:
  void self_test(Device& device, const Memory& gpu);
  void read(std::uint32_t bytes);
  void wait();

  std::unique_ptr<Memory> host_;
  Owned<ibv_mr> host_key_;
  Owned<ibv_mr> gpu_key_;
  KeyedAddress host_address_;
  KeyedAddress gpu_address_;
  CompletionQueue completions_;
  QueuePair loop_;
};

/// How much GPU memory a GpuLoopback needs.
inline constexpr std::uint32_t kGpuLoopbackBytes = 4096;

}  // namespace tutti
