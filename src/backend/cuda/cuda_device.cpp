#include "backend/cuda/cuda_device.hpp"

#include <algorithm>

#include "backend/cuda/cuda_launcher.hpp"
#include "backend/cuda/cuda_memory.hpp"
#include "backend/cuda/handles.hpp"
#include "backend/cuda/multicast.hpp"
#include "backend/cuda/nvml.hpp"

namespace tutti {
namespace {

std::optional<CUdevice> find_device(const DeviceInfo& gpu) {
  CUuuid uuid{};
  for (CUdevice device = 0; device < gpu_count(); ++device)
    if (driver().cuDeviceGetUuid_v2(&uuid, device) == CUDA_SUCCESS && std::ranges::equal(uuid.bytes, gpu.uuid))
      return device;
  return {};
}

class CudaDevice : public Device {
 public:
  explicit CudaDevice(Gpu& gpu) : gpu_(gpu) {}

  const DeviceInfo& info() const override { return gpu_.info(); }
  std::shared_ptr<void> make_current() const override { return std::make_shared<ContextScope>(gpu_.context()); }

  std::unique_ptr<Memory> allocate(std::size_t bytes, Place place) override {
    if (place == Place::Host) return std::make_unique<PinnedMemory>(gpu_, bytes);
    auto memory = std::make_unique<GpuMemory>(gpu_, bytes);
    memory->zero();
    return memory;
  }

  std::unique_ptr<Memory> map(const MemoryHandle& shared, std::size_t bytes, Place place) override {
    if (place == Place::Host) return std::make_unique<PinnedMemory>(gpu_, std::get<Descriptor>(shared), bytes);
    return std::make_unique<GpuMemory>(gpu_, shared, bytes);
  }

  std::unique_ptr<AddressRange> reserve(std::size_t bytes) override {
    return std::make_unique<GpuAddressRange>(gpu_, bytes);
  }

  std::size_t page_bytes() const override { return gpu_page_bytes(gpu_); }

  std::unique_ptr<MulticastObject> open_multicast(const MulticastShape& shape, const MemoryHandle& shared) override {
    return open_gpu_multicast(gpu_, shape, shared);
  }

  std::shared_ptr<void> put_off_unpinning() override { return gpu_.idle_gate().hold(); }

  void wait_for_all_work() noexcept override {
    const ContextScope scope(gpu_.context());
    driver().cuCtxSynchronize();
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    const ContextScope scope(gpu_.context());
    start_copy(to, from, bytes);
    check(driver().cuStreamSynchronize(gpu_.side_stream()), "copy memory");
  }

  void start_copy(void* to, const void* from, std::size_t bytes) override {
    const ContextScope scope(gpu_.context());
    check(driver().cuMemcpyAsync(device_pointer(to), device_pointer(from), bytes, gpu_.side_stream()), "copy memory");
  }

  void run(Kernel kernel, const void* arguments, int warps) override {
    const ContextScope scope(gpu_.context());
    const CUlaunchConfig one_block{1, 1, 1, 32 * static_cast<unsigned>(warps), 1, 1, 0, gpu_.side_stream()};
    void* parameter = const_cast<void*>(arguments);
    check(driver().cuLaunchKernelEx(&one_block, gpu_.function(kernel), &parameter, nullptr), "launch a kernel");
    check(driver().cuStreamSynchronize(gpu_.side_stream()), "run a kernel");
  }

  /// CUDA knows best what it will allow, but only of the GPUs that it shows us. NVML knows the links.
  PeerAccess access_to(const DeviceInfo& peer) const override {
    const std::optional<PeerAccess> reported = ask_nvml(info(), peer);
    const std::optional<CUdevice> visible = find_device(peer);
    PeerAccess access = reported.value_or(PeerAccess{});
    if (!visible) return access;

    int can_access = 0, has_atomics = 0;
    driver().cuDeviceCanAccessPeer(&can_access, gpu_.device(), *visible);
    access.is_allowed = can_access != 0 && access.is_allowed.value_or(true);
    if (reported) return access;
    driver().cuDeviceGetP2PAttribute(&has_atomics, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED, gpu_.device(),
                                     *visible);
    if (has_atomics != 0) access.nvlink = PeerAccess::NvLink::Likely;
    return access;
  }

  std::unique_ptr<Memory> allocate_buffer(std::size_t bytes) override {
    auto memory = std::make_unique<GpuMemory>(gpu_, bytes);
    memory->admit_peers();
    return memory;
  }

  std::optional<Allocation> share_allocation(const void* address) override {
    const ContextScope scope(gpu_.context());
    CUdeviceptr base = 0;
    std::size_t bytes = 0;
    if (driver().cuMemGetAddressRange(&base, &bytes, device_pointer(address)) != CUDA_SUCCESS) return {};
    const OwnedHandle handle = OwnedHandle::at(address);
    Descriptor shared = handle.get() != 0 ? export_descriptor(handle.get()) : Descriptor();
    if (!shared) return {};
    unsigned allows_gpudirect = 0;
    driver().cuPointerGetAttribute(&allows_gpudirect, CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE, base);
    auto* const start = reinterpret_cast<std::byte*>(base);  // NOLINT(*-int-to-ptr)
    return Allocation{start, bytes, std::move(shared), allows_gpudirect != 0};
  }

  std::optional<FabricHandle> share_with_domain(const void* address) const override {
    const ContextScope scope(gpu_.context());
    const OwnedHandle handle = OwnedHandle::at(address);
    return handle.get() != 0 ? export_fabric_handle(handle.get()) : std::nullopt;
  }

  Descriptor dma_buf(const void* address, std::size_t bytes) const override {
    return export_dma_buf(gpu_, address, bytes);
  }

  bool is_gpu_memory(const void* address) const override {
    const ContextScope scope(gpu_.context());
    unsigned type = 0;
    driver().cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, device_pointer(address));
    return type == CU_MEMORYTYPE_DEVICE;
  }

  std::uint64_t allocation_id(const void* address) override {
    unsigned long long id = 0;
    driver().cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, device_pointer(address));
    return id;
  }

  void load(const Module& module) override { gpu_.load(module); }
  std::shared_ptr<Launcher> make_launcher(const Settings& settings) override {
    return make_cuda_launcher(gpu_, settings);
  }

 private:
  Gpu& gpu_;
};

}  // namespace

bool cuda_sees_no_gpu() { return driver().cuInit(0) == CUDA_ERROR_NO_DEVICE; }

std::shared_ptr<Device> open_cuda_device(std::optional<int> ordinal) {
  return std::make_shared<CudaDevice>(Gpu::open(ordinal));
}

}  // namespace tutti
