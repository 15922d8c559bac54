#pragma once
#include "backend/device.hpp"

namespace tutti {

/// Shared host memory. It is a memfd, so it has no name to leave behind and /dev/shm's size does not limit it.
class HostMemory : public Memory {
 public:
  explicit HostMemory(std::size_t bytes);
  HostMemory(const Descriptor& shared, std::size_t bytes);

  std::byte* data() const override { return data_.get(); }
  std::size_t size() const override { return size_; }
  bool on_gpu() const override { return false; }
  Descriptor share() const override { return file_.duplicate(); }
  void release() override;
  void restore(const MemoryHandle& /*shared*/) override {}

 protected:
  bool is_owner() const { return static_cast<bool>(file_); }
  const std::shared_ptr<std::byte>& mapping() const { return data_; }

 private:
  Descriptor file_;  // Empty in a peer's mapping.
  std::size_t size_;
  std::shared_ptr<std::byte> data_;
};

std::size_t host_page_bytes();

class HostAddressRange final : public AddressRange {
 public:
  explicit HostAddressRange(std::size_t bytes);
  ~HostAddressRange() override;

  std::byte* data() const override { return data_; }
  void map(std::size_t offset, std::size_t bytes, const MemoryHandle& shared) override;
  void unmap(std::size_t offset, std::size_t bytes) noexcept override;

 private:
  std::size_t size_;
  std::byte* data_;
};

}  // namespace tutti
