#include "backend/cuda/multicast.hpp"

#include "backend/cuda/cuda_memory.hpp"
#include "backend/cuda/handles.hpp"
#include "base/error.hpp"

namespace tutti {
namespace {

/// CUmulticastObjectProp. CUDA 12.0 has neither it nor the functions, so they are found by name.
struct Properties {
  unsigned members;
  std::size_t bytes;
  unsigned long long handle_types;
  unsigned long long flags = 0;
};
constexpr int kMinimumGranularity = 0;
constexpr unsigned long long kNoFlags = 0;

template <class... Arguments>
CUresult call(const char* name, Arguments... arguments) {
  return call_untyped(find_in_driver(name), arguments...);
}

Properties properties_of(const MulticastShape& shape) {
  return {static_cast<unsigned>(shape.members), shape.bytes,
          shape.spans_hosts ? kFabricHandleType : CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR};
}

std::size_t granularity_of(const Properties& properties) {
  std::size_t bytes = 0;
  check(call("cuMulticastGetGranularity", &bytes, &properties, kMinimumGranularity), "query multicast's page size");
  return bytes;
}

CUmemGenericAllocationHandle create(const Properties& properties) {
  CUmemGenericAllocationHandle handle = 0;
  check(call("cuMulticastCreate", &handle, &properties), "create a multicast object");
  return handle;
}

class GpuMulticast final : public MulticastObject {
 public:
  GpuMulticast(Gpu& gpu, const MulticastShape& shape, const MemoryHandle& shared)
      : gpu_(gpu),
        shape_(shape),
        page_bytes_(granularity_of(properties_of(shape))),
        addresses_(gpu, 2 * shape.bytes),
        handle_(std::in_place, is_empty(shared) ? create(properties_of(shape)) : import_handle(shared)) {}

  ~GpuMulticast() override {
    const ContextScope scope(gpu_.context());
    if (is_mapped_) addresses_.unmap(0, shape_.bytes);
    handle_.reset();
  }

  MemoryHandle share() const override {
    const ContextScope scope(gpu_.context());
    if (!shape_.spans_hosts) {
      if (Descriptor descriptor = export_descriptor(handle_->get())) return descriptor;
    } else if (const std::optional<FabricHandle> named = export_fabric_handle(handle_->get())) {
      return *named;
    }
    fail(ncclSystemError, "cannot export a multicast object");
  }

  void join() override {
    const ContextScope scope(gpu_.context());
    check(call("cuMulticastAddDevice", handle_->get(), gpu_.device()), "add the GPU to a multicast object");
  }

  std::byte* map() override {
    addresses_.map_handle(0, shape_.bytes, handle_->get());
    is_mapped_ = true;
    return addresses_.data();
  }

  std::size_t page_bytes() const override { return page_bytes_; }

  void bind(std::size_t offset, std::byte* memory, std::size_t bytes) override {
    const ContextScope scope(gpu_.context());
    check(call("cuMulticastBindAddr", handle_->get(), offset, device_pointer(memory), bytes, kNoFlags),
          text("bind {} bytes to a multicast object", bytes));
  }

  void unbind(std::size_t offset, std::size_t bytes) noexcept override {
    const ContextScope scope(gpu_.context());
    call("cuMulticastUnbind", handle_->get(), gpu_.device(), offset, bytes);
  }

 private:
  Gpu& gpu_;
  MulticastShape shape_;
  std::size_t page_bytes_;
  GpuAddressRange addresses_;
  std::optional<OwnedHandle> handle_;
  bool is_mapped_ = false;
};

}  // namespace

std::unique_ptr<MulticastObject> open_gpu_multicast(Gpu& gpu, const MulticastShape& shape, const MemoryHandle& shared) {
  if (!gpu.has_hopper_kernels())
    fail(ncclSystemError, "this build's kernels were compiled for a GPU without multicast. Use -Dgpu_archs={}",
         gpu.info().architecture);
  const ContextScope scope(gpu.context());
  return std::make_unique<GpuMulticast>(gpu, shape, shared);
}

}  // namespace tutti
