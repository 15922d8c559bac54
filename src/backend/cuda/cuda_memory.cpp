#include "backend/cuda/cuda_memory.hpp"

#include <fcntl.h>

#include <algorithm>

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

/// CUDA does not promise that its descriptors close on exec.
Descriptor adopt(int number) {
  fcntl(number, F_SETFD, FD_CLOEXEC);
  return Descriptor(number);
}

CUdeviceptr reserve_addresses(const Gpu& gpu, std::size_t bytes) {
  const ContextScope scope(gpu.context());
  CUdeviceptr address = 0;
  check(driver().cuMemAddressReserve(&address, bytes, 0, 0, 0), text("reserve {} bytes of GPU addresses", bytes));
  return address;
}

CUmemGenericAllocationHandle import_handle(const Descriptor& shared) {
  void* const number = reinterpret_cast<void*>(static_cast<std::intptr_t>(shared.get()));  // NOLINT(*-int-to-ptr)
  CUmemGenericAllocationHandle handle = 0;
  check(driver().cuMemImportFromShareableHandle(&handle, number, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
        "import a peer's GPU memory");
  return handle;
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
  return result == CUDA_SUCCESS ? adopt(number) : Descriptor();
}

Descriptor export_handle(CUmemGenericAllocationHandle handle) {
  int number = -1;
  const CUresult result =
      driver().cuMemExportToShareableHandle(&number, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  return result == CUDA_SUCCESS ? adopt(number) : Descriptor();
}

GpuMemory::GpuMemory(Gpu& gpu, std::size_t bytes, Reserved /*tag*/)
    : gpu_(gpu),
      size_(round_up(std::max<std::size_t>(bytes, 1), gpu_page_bytes(gpu))),
      address_(reserve_addresses(gpu, size_)) {}

GpuMemory::GpuMemory(Gpu& gpu, std::size_t bytes) : GpuMemory(gpu, bytes, Reserved{}) { attach({}); }

GpuMemory::GpuMemory(Gpu& gpu, const Descriptor& shared, std::size_t bytes) : GpuMemory(gpu, bytes, Reserved{}) {
  attach(shared);
}

GpuMemory::~GpuMemory() {
  GpuMemory::release();
  const ContextScope scope(gpu_.context());
  driver().cuMemAddressFree(address_, size_);
}

void GpuMemory::attach(const Descriptor& shared) {
  const ContextScope scope(gpu_.context());
  if (shared) {
    handle_ = import_handle(shared);
  } else {
    const CUmemAllocationProp wanted = properties(gpu_);
    check(driver().cuMemCreate(&handle_, size_, &wanted, 0), text("allocate {} bytes of GPU memory", size_));
  }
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
  Descriptor shared = export_handle(handle_);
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

void GpuMemory::restore(const Descriptor& shared) {
  release();
  attach(shared);
  if (!shared) zero();
}

GpuAddressRange::GpuAddressRange(Gpu& gpu, std::size_t bytes)
    : gpu_(gpu), size_(bytes), address_(reserve_addresses(gpu, bytes)) {}

GpuAddressRange::~GpuAddressRange() {
  const ContextScope scope(gpu_.context());
  driver().cuMemAddressFree(address_, size_);
}

void GpuAddressRange::map(std::size_t offset, std::size_t bytes, const Descriptor& shared) {
  const ContextScope scope(gpu_.context());
  const CUmemGenericAllocationHandle handle = import_handle(shared);
  const CUresult mapped = driver().cuMemMap(address_ + offset, bytes, 0, handle, 0);
  driver().cuMemRelease(handle);  // The mapping keeps the memory.
  check(mapped, text("map {} bytes of GPU memory", bytes));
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

void PinnedMemory::restore(const Descriptor& /*shared*/) {
  if (is_owner()) std::fill_n(data(), size(), std::byte{});
}

}  // namespace tutti
