// Passes CUDA's handles of memory and multicast objects between processes. The GPU's context must be current.
#pragma once
#include "backend/cuda/driver.hpp"
#include "backend/device.hpp"

namespace tutti {

/// Releases one reference when it ends.
class OwnedHandle {
 public:
  explicit OwnedHandle(CUmemGenericAllocationHandle handle) : handle_(handle) {}
  OwnedHandle(const OwnedHandle&) = delete;
  OwnedHandle& operator=(const OwnedHandle&) = delete;
  ~OwnedHandle() {
    if (handle_ != 0) driver().cuMemRelease(handle_);
  }

  /// Of the allocation that holds `address`. It is zero unless cuMemCreate made that.
  static OwnedHandle at(const void* address);

  CUmemGenericAllocationHandle get() const { return handle_; }

 private:
  CUmemGenericAllocationHandle handle_;
};

/// Takes over a descriptor that CUDA gave.
Descriptor adopt_descriptor(int number);

// Each is empty if the handle was not made to be shared that way.
Descriptor export_descriptor(CUmemGenericAllocationHandle handle);
std::optional<FabricHandle> export_fabric_handle(CUmemGenericAllocationHandle handle);

CUmemGenericAllocationHandle import_handle(const MemoryHandle& shared);

/// Whether it is the default one, which names nothing.
bool is_empty(const MemoryHandle& shared);

}  // namespace tutti
