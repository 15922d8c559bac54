#pragma once
#include <atomic>

#include "backend/host_device.hpp"
#include "backend/host_memory.hpp"

namespace tutti {

/// Host memory that passes for a GPU's, which takes GPUDirect down the nvidia-peermem path.
class PretendGpu : public HostDevice {
 public:
  explicit PretendGpu(bool ordered, Backend backend = Backend::Host)
      : info_{.backend = backend, .gpudirect = true, .gpudirect_ordered = ordered} {}

  const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<Memory> allocate(std::size_t bytes, Place place) override {
    struct OnGpu : HostMemory {
      using HostMemory::HostMemory;
      bool on_gpu() const override { return true; }
    };
    std::unique_ptr<Memory> memory =
        place == Place::Device ? std::make_unique<OnGpu>(bytes) : std::make_unique<HostMemory>(bytes);
    // What the flush reads, and where it puts it: the first GPU memory after the proxy's counters, and the next.
    if (flush_source != nullptr && flush_target == nullptr) flush_target = memory->data();
    if (place == Place::Device && ++gpu_allocations_ == 2) flush_source = memory->data();
    return memory;
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    bytes_copied += bytes;
    if (!loses_writes) HostDevice::copy(to, from, bytes);
  }

  std::atomic<std::size_t> bytes_copied = 0;
  bool loses_writes = false;
  std::byte* flush_source = nullptr;
  std::byte* flush_target = nullptr;

 private:
  DeviceInfo info_;
  int gpu_allocations_ = 0;
};

}  // namespace tutti
