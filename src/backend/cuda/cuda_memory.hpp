#pragma once
#include "backend/cuda/gpu.hpp"
#include "backend/host_memory.hpp"

namespace tutti {

/// GPU memory made with the virtual memory API. Unlike cudaMalloc and cudaFree, that never waits for a running kernel,
/// and a peer's mapping outlives the owner.
class GpuMemory : public Memory {
 public:
  /// Allocates, without zeroing.
  GpuMemory(Gpu& gpu, std::size_t bytes);
  GpuMemory(Gpu& gpu, const MemoryHandle& shared, std::size_t bytes);
  ~GpuMemory() override;

  std::byte* data() const override { return reinterpret_cast<std::byte*>(address_); }  // NOLINT(*-int-to-ptr)
  std::size_t size() const override { return size_; }
  bool on_gpu() const override { return true; }
  Descriptor share() const override;
  Descriptor dma_buf() const override;
  void release() override;
  void restore(const MemoryHandle& shared) override;

  void zero();
  /// Opens the memory to every GPU of this process that can reach it.
  void admit_peers();

 private:
  struct Reserved {};
  GpuMemory(Gpu& gpu, std::size_t bytes, Reserved tag);
  void attach(const MemoryHandle& shared);

  Gpu& gpu_;
  std::size_t size_;
  CUdeviceptr address_;
  CUmemGenericAllocationHandle handle_ = 0;  // Zero while released.
};

class GpuAddressRange final : public AddressRange {
 public:
  GpuAddressRange(Gpu& gpu, std::size_t bytes);
  ~GpuAddressRange() override;

  std::byte* data() const override { return reinterpret_cast<std::byte*>(address_); }  // NOLINT(*-int-to-ptr)
  void map(std::size_t offset, std::size_t bytes, const MemoryHandle& shared) override;
  void unmap(std::size_t offset, std::size_t bytes) noexcept override;

  /// The caller keeps `handle`.
  void map_handle(std::size_t offset, std::size_t bytes, CUmemGenericAllocationHandle handle);

 private:
  Gpu& gpu_;
  std::size_t size_;
  CUdeviceptr address_;
};

std::size_t gpu_page_bytes(const Gpu& gpu);

/// Empty where the driver has no support.
Descriptor export_dma_buf(const Gpu& gpu, const void* address, std::size_t bytes);

/// Shared host memory that the GPU reaches at the same address. It lies on the NUMA node of its owner's GPU.
class PinnedMemory : public HostMemory {
 public:
  PinnedMemory(Gpu& gpu, std::size_t bytes);
  PinnedMemory(Gpu& gpu, const Descriptor& shared, std::size_t bytes);
  ~PinnedMemory() override;

  /// The GPU's mapping would go stale if the pages were given back, so they stay.
  void release() override {}
  void restore(const MemoryHandle& shared) override;

 private:
  void pin();

  Gpu& gpu_;
};

}  // namespace tutti
