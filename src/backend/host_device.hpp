#pragma once
#include <cstring>

#include "backend/host_memory.hpp"

namespace tutti {

/// The host backend: buffers are host memory, and a kernel runs on the thread that launches it.
class HostDevice : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<Memory> allocate(std::size_t bytes, Place /*place*/) override {
    return std::make_unique<HostMemory>(bytes);
  }

  std::unique_ptr<Memory> map(const MemoryHandle& shared, std::size_t bytes, Place /*place*/) override {
    return std::make_unique<HostMemory>(std::get<Descriptor>(shared), bytes);
  }

  std::unique_ptr<AddressRange> reserve(std::size_t bytes) override {
    return std::make_unique<HostAddressRange>(bytes);
  }

  std::size_t page_bytes() const override { return host_page_bytes(); }
  void copy(void* to, const void* from, std::size_t bytes) override;
  void start_copy(void* to, const void* from, std::size_t bytes) override;
  void run(Kernel kernel, const void* arguments, int /*warps*/) override { kernel->run({0, 1}, arguments); }
  PeerAccess access_to(const DeviceInfo& /*peer*/) const override { return {}; }
  std::unique_ptr<Memory> allocate_buffer(std::size_t bytes) override;
  std::unique_ptr<Memory> allocate_shareable(std::size_t bytes) override { return allocate_buffer(bytes); }
  std::optional<Allocation> share_allocation(const void* address) override;
  std::uint64_t allocation_id(const void* address) override;
  void load(const Module& /*module*/) override {}
  std::shared_ptr<Launcher> make_launcher(const Settings& settings) override;

 private:
  DeviceInfo info_{.model = {"CPU"}};
};

}  // namespace tutti
