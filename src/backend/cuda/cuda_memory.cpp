#include "backend/cuda/cuda_memory.hpp"

#include <algorithm>

#include "backend/cuda/handles.hpp"
#include "backend/numa.hpp"
#include "base/error.hpp"

namespace tutti {
namespace {

CUmemAllocationProp properties(const Gpu& gpu) {
  CUmemAllocationProp wanted{};
  wanted.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  wanted.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  wanted.location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu.device()};
  wanted.allocFlags.gpuDirectRDMACapable = gpu.info().gpudirect ? 1 : 0;
  return wanted;
}

/// Without an IMEX channel the driver refuses memory that other hosts could map. This host's can still map the rest.
CUmemGenericAllocationHandle create_handle(const Gpu& gpu, std::size_t bytes) {
  const CUmemAllocationProp for_host = properties(gpu);
  CUmemAllocationProp for_domain = for_host;
  for_domain.requestedHandleTypes =
      static_cast<CUmemAllocationHandleType>(for_host.requestedHandleTypes | kFabricHandleType);
  CUmemGenericAllocationHandle handle = 0;
  if (gpu.info().nvlink_domain && driver().cuMemCreate(&handle, bytes, &for_domain, 0) == CUDA_SUCCESS) return handle;
  check(driver().cuMemCreate(&handle, bytes, &for_host, 0), text("allocate {} bytes of GPU memory", bytes));
  return handle;
}

CUdeviceptr reserve_addresses(const Gpu& gpu, std::size_t bytes) {
  const ContextScope scope(gpu.context());
  CUdeviceptr address = 0;
  check(driver().cuMemAddressReserve(&address, bytes, 0, 0, 0), text("reserve {} bytes of GPU addresses", bytes));
  return address;
}

CUresult admit(CUdevice device, CUdeviceptr address, std::size_t bytes) {
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  return driver().cuMemSetAccess(address, bytes, &access, 1);
}

}  // namespace

std::size_t gpu_page_bytes(const Gpu& gpu) {
  const ContextScope scope(gpu.context());
  const CUmemAllocationProp wanted = properties(gpu);
  std::size_t page = 0;
  check(driver().cuMemGetAllocationGranularity(&page, &wanted, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
        "query the page size");
  return page;
}

Descriptor export_dma_buf(const Gpu& gpu, const void* address, std::size_t bytes) {
  const ContextScope scope(gpu.context());
  int number = -1;
  const CUresult result = driver().cuMemGetHandleForAddressRange(&number, device_pointer(address), bytes,
                                                                 CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
  return result == CUDA_SUCCESS ? adopt_descriptor(number) : Descriptor();
}

GpuMemory::GpuMemory(Gpu& gpu, std::size_t bytes, Reserved /*tag*/)
    : gpu_(gpu),
      size_(round_up(std::max<std::size_t>(bytes, 1), gpu_page_bytes(gpu))),
      address_(reserve_addresses(gpu, size_)) {}

GpuMemory::GpuMemory(Gpu& gpu, std::size_t bytes) : GpuMemory(gpu, bytes, Reserved{}) { attach({}); }

GpuMemory::GpuMemory(Gpu& gpu, const MemoryHandle& shared, std::size_t bytes) : GpuMemory(gpu, bytes, Reserved{}) {
  attach(shared);
}

GpuMemory::~GpuMemory() {
  GpuMemory::release();
  const ContextScope scope(gpu_.context());
  driver().cuMemAddressFree(address_, size_);
}

void GpuMemory::attach(const MemoryHandle& shared) {
  const ContextScope scope(gpu_.context());
  handle_ = is_empty(shared) ? create_handle(gpu_, size_) : import_handle(shared);
  check(driver().cuMemMap(address_, size_, 0, handle_, 0), text("map {} bytes of GPU memory", size_));
  check(admit(gpu_.device(), address_, size_), "give the GPU access to memory");
}

void GpuMemory::admit_peers() {
  const ContextScope scope(gpu_.context());
  for (CUdevice other = 0; other < gpu_count(); ++other) {
    int reachable = 0;
    if (other != gpu_.device()) driver().cuDeviceCanAccessPeer(&reachable, other, gpu_.device());
    if (reachable != 0) check(admit(other, address_, size_), text("give GPU {} access to memory", other));
  }
}

void GpuMemory::zero() {
  const ContextScope scope(gpu_.context());
  check(driver().cuMemsetD8Async(address_, 0, size_, gpu_.side_stream()), "clear GPU memory");
  check(driver().cuStreamSynchronize(gpu_.side_stream()), "clear GPU memory");
}

Descriptor GpuMemory::share() const {
  const ContextScope scope(gpu_.context());
  Descriptor shared = export_descriptor(handle_);
  if (!shared) fail(ncclSystemError, "cannot export GPU memory to a peer. It takes a file descriptor: check ulimit -n");
  return shared;
}

Descriptor GpuMemory::dma_buf() const { return export_dma_buf(gpu_, data(), size_); }

void GpuMemory::release() {
  if (handle_ == 0) return;
  const ContextScope scope(gpu_.context());
  driver().cuMemUnmap(address_, size_);
  driver().cuMemRelease(std::exchange(handle_, 0));
}

void GpuMemory::restore(const MemoryHandle& shared) {
  release();
  attach(shared);
  if (is_empty(shared)) zero();
}

GpuAddressRange::GpuAddressRange(Gpu& gpu, std::size_t bytes)
    : gpu_(gpu), size_(bytes), address_(reserve_addresses(gpu, bytes)) {}

GpuAddressRange::~GpuAddressRange() {
  const ContextScope scope(gpu_.context());
  driver().cuMemAddressFree(address_, size_);
}

void GpuAddressRange::map(std::size_t offset, std::size_t bytes, const MemoryHandle& shared) {
  const ContextScope scope(gpu_.context());
  const OwnedHandle handle(import_handle(shared));
  map_handle(offset, bytes, handle.get());  // The mapping keeps the memory.
}

void GpuAddressRange::map_handle(std::size_t offset, std::size_t bytes, CUmemGenericAllocationHandle handle) {
  const ContextScope scope(gpu_.context());
  check(driver().cuMemMap(address_ + offset, bytes, 0, handle, 0), text("map {} bytes of GPU memory", bytes));
  const CUresult admitted = admit(gpu_.device(), address_ + offset, bytes);
  if (admitted != CUDA_SUCCESS) unmap(offset, bytes);
  check(admitted, "give the GPU access to memory");
}

void GpuAddressRange::unmap(std::size_t offset, std::size_t bytes) noexcept {
  const ContextScope scope(gpu_.context());
  driver().cuMemUnmap(address_ + offset, bytes);
}

PinnedMemory::PinnedMemory(Gpu& gpu, std::size_t bytes) : HostMemory(bytes), gpu_(gpu) {
  const NearGpu near(gpu_.info(), *this);
  pin();
}

PinnedMemory::PinnedMemory(Gpu& gpu, const Descriptor& shared, std::size_t bytes)
    : HostMemory(shared, bytes), gpu_(gpu) {
  pin();
}

PinnedMemory::~PinnedMemory() {
  gpu_.idle_gate().when_idle([context = gpu_.context(), pages = mapping()] {
    const ContextScope scope(context);
    driver().cuMemHostUnregister(pages.get());
  });
}

void PinnedMemory::pin() {
  const ContextScope scope(gpu_.context());
  check(driver().cuMemHostRegister(data(), size(), CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP),
        text("lock {} bytes of host memory for the GPU", size()));
  CUdeviceptr seen_as = 0;
  driver().cuMemHostGetDevicePointer(&seen_as, data(), 0);
  if (seen_as == device_pointer(data())) return;
  driver().cuMemHostUnregister(data());
  fail(ncclSystemError, "this GPU cannot reach host memory at the host's own addresses, which Tutti needs");
}

void PinnedMemory::restore(const MemoryHandle& /*shared*/) {
  if (is_owner()) std::fill_n(data(), size(), std::byte{});
}

}  // namespace tutti
