#include "memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <span>

#include "graphs.hpp"
#include "host.hpp"

namespace sim {

/// Physical memory, which lives while it has a handle or a mapping.
struct Allocation {
  enum class Origin { Private, Exportable, Imported };

  Allocation(int file, int gpu, Origin origin) : file(file), gpu(gpu), origin(origin) {
    require(file >= 0, CUDA_ERROR_OUT_OF_MEMORY);
  }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() { close(file); }

  std::size_t bytes() const { return lseek(file, 0, SEEK_END); }

  int file;
  int gpu;
  Origin origin;
  int handles = 1;
  bool allows_gpudirect = false;
};

namespace {

constexpr std::size_t kGranularity = 2 << 20;
constexpr std::size_t kGpuBytes = std::size_t{16} << 30;
constexpr std::uint32_t kEveryGpu = ~0U;
/// A memfd's name tells the importer whose memory it is.
constexpr std::string_view kFilePrefix = "simulated-gpu-";

struct AddressSpace {
  std::mutex mutex;
  std::map<std::uintptr_t, Mapping> mappings;
  std::map<std::uintptr_t, std::size_t> reservations;
};

AddressSpace& space() { return lasting<AddressSpace>(); }
void* pointer(std::uintptr_t address) { return reinterpret_cast<void*>(address); }
std::uintptr_t number(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

std::uintptr_t map_pages(std::uintptr_t at, std::size_t bytes, int protection, int flags, int file = -1) {
  void* const pages = mmap(pointer(at), bytes, protection, flags | MAP_NORESERVE, file, 0);
  require(pages != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  return number(pages);
}

bool is_unused(std::uintptr_t start, std::size_t bytes) {
  const auto next = space().mappings.lower_bound(start);
  return mapping_at(start) == nullptr && (next == space().mappings.end() || next->first >= start + bytes);
}

void add(const Mapping& mapping) {
  const std::lock_guard lock(mappings_lock());
  space().mappings.emplace(mapping.start, mapping);
}

/// Returns its size.
std::size_t remove(std::uintptr_t start, Mapping::Kind kind) {
  const Mapping* const mapping = mapping_at(start);
  require(mapping != nullptr && mapping->start == start && mapping->kind == kind, CUDA_ERROR_INVALID_VALUE,
          "no such memory starts at that address");
  const std::lock_guard lock(mappings_lock());
  return space().mappings.extract(start).mapped().bytes;
}

/// The mappings that make up a range exactly.
std::vector<Mapping*> whole_mappings(std::uintptr_t start, std::size_t bytes) {
  std::vector<Mapping*> parts;
  for (std::uintptr_t at = start; at != start + bytes; at += parts.back()->bytes) {
    const auto found = space().mappings.find(at);
    require(found != space().mappings.end() && at + found->second.bytes <= start + bytes, CUDA_ERROR_INVALID_VALUE,
            "the range is not made of whole mappings");
    parts.push_back(&found->second);
  }
  return parts;
}

const Mapping& known(CUdeviceptr address) {
  require(mapping_at(address) != nullptr, CUDA_ERROR_INVALID_VALUE);
  return *mapping_at(address);
}

/// Knows only of the memory that this process has made and mapped.
std::size_t free_bytes(int gpu) {
  std::size_t used = 0;
  for (const auto& [start, mapping] : space().mappings) {
    const bool is_imported = mapping.allocation && mapping.allocation->origin == Allocation::Origin::Imported;
    if (mapping.home.on_gpu && mapping.home.number == gpu && !is_imported) used += mapping.bytes;
  }
  return kGpuBytes - std::min(used, kGpuBytes);
}

std::uintptr_t allocate(std::size_t bytes, Home home, std::uint32_t granted) {
  forbid_during_captures();
  require(bytes > 0, CUDA_ERROR_INVALID_VALUE, "the size is zero");
  require(!home.on_gpu || bytes <= free_bytes(home.number), CUDA_ERROR_OUT_OF_MEMORY);
  const std::uintptr_t start = map_pages(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
  add({Mapping::Kind::Allocated, start, bytes, home, granted});
  return start;
}

void free_allocated(std::uintptr_t start) {
  forbid_during_captures();
  wait_for_context(current_context());
  munmap(pointer(start), remove(start, Mapping::Kind::Allocated));
}

/// Copies and fills take pageable memory too.
void require_access(CUdeviceptr address, std::size_t bytes) {
  for (const Mapping* part = mapping_at(address); part != nullptr; part = mapping_at(part->start + part->bytes)) {
    require(part->granted != 0, CUDA_ERROR_INVALID_VALUE, "cuMemSetAccess has not been called");
    if (part->holds(address + bytes - 1)) return;
  }
  require(mapping_at(address) == nullptr || bytes == 0, CUDA_ERROR_INVALID_VALUE, "the range runs past its memory");
}

}  // namespace

std::mutex& mappings_lock() { return space().mutex; }

const Mapping* mapping_at(std::uintptr_t address) {
  auto found = space().mappings.upper_bound(address);
  return found != space().mappings.begin() && (--found)->second.holds(address) ? &found->second : nullptr;
}

std::map<std::string, int> count_memory() {
  std::map<std::string, int> counts{{"reservations", space().reservations.size()},
                                    {"memory handles", Handles<Allocation>::count()},
                                    {"mappings", 0},
                                    {"registrations", 0}};
  for (const auto& [start, mapping] : space().mappings)
    if (mapping.kind != Mapping::Kind::Allocated)
      ++counts[mapping.kind == Mapping::Kind::Mapped ? "mappings" : "registrations"];
  return counts;
}

}  // namespace sim

using namespace sim;

CUresult cuMemGetAllocationGranularity(size_t* bytes, const CUmemAllocationProp* /*properties*/,
                                       CUmemAllocationGranularity_flags /*option*/) {
  return api([&] { *bytes = kGranularity; });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes, const CUmemAllocationProp* properties,
                     unsigned long long /*flags*/) {
  return api([&] {
    require(bytes > 0 && bytes % kGranularity == 0, CUDA_ERROR_INVALID_VALUE, "the size breaks the granularity");
    const int gpu = gpu_of(properties->location.id);
    require(bytes <= free_bytes(gpu), CUDA_ERROR_OUT_OF_MEMORY);
    const int file = memfd_create((std::string(kFilePrefix) + std::to_string(gpu)).c_str(), MFD_CLOEXEC);
    using enum Allocation::Origin;
    const auto made =
        std::make_shared<Allocation>(file, gpu, properties->requestedHandleTypes != 0 ? Exportable : Private);
    require(ftruncate(file, static_cast<off_t>(bytes)) == 0, CUDA_ERROR_OUT_OF_MEMORY);
    made->allows_gpudirect = properties->allocFlags.gpuDirectRDMACapable != 0;
    Handles<Allocation>::add(handle, made);
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return api([&] {
    if (--Handles<Allocation>::find(handle)->handles == 0) Handles<Allocation>::remove(handle);
  });
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  return api([&] {
    const Mapping& mapping = known(number(address));
    require(mapping.kind == Mapping::Kind::Mapped, CUDA_ERROR_INVALID_VALUE);
    ++Handles<Allocation>::add(handle, mapping.allocation).handles;
  });
}

CUresult cuMemExportToShareableHandle(void* shared, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType /*type*/, unsigned long long /*flags*/) {
  return api([&] {
    const Allocation& allocation = *Handles<Allocation>::find(handle);
    require(allocation.origin != Allocation::Origin::Private, CUDA_ERROR_INVALID_VALUE);
    require((*static_cast<int*>(shared) = dup(allocation.file)) >= 0, CUDA_ERROR_OPERATING_SYSTEM);
  });
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shared,
                                        CUmemAllocationHandleType /*type*/) {
  return api([&] {
    const int file = static_cast<int>(number(shared));
    std::error_code ignored;
    const std::string name = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(file), ignored);
    const std::size_t prefix = name.find(kFilePrefix);
    require(prefix != std::string::npos, CUDA_ERROR_INVALID_VALUE, "the descriptor is not of GPU memory");
    const int gpu = std::stoi(name.substr(prefix + kFilePrefix.size()));
    Handles<Allocation>::add(
        handle, std::make_shared<Allocation>(fcntl(file, F_DUPFD_CLOEXEC, 0), gpu, Allocation::Origin::Imported));
  });
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t /*alignment*/, CUdeviceptr /*hint*/,
                             unsigned long long /*flags*/) {
  return api([&] {
    require(bytes > 0 && bytes % kGranularity == 0, CUDA_ERROR_INVALID_VALUE, "the size breaks the granularity");
    const std::uintptr_t roomy = map_pages(0, bytes + kGranularity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS);
    const std::size_t before = -roomy % kGranularity;
    *address = roomy + before;
    munmap(pointer(roomy), before);
    munmap(pointer(*address + bytes), kGranularity - before);
    space().reservations[*address] = bytes;
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
  return api([&] {
    const auto found = space().reservations.find(address);
    require(found != space().reservations.end() && found->second == bytes, CUDA_ERROR_INVALID_VALUE,
            "the range is not one reservation");
    require(is_unused(address, bytes), CUDA_ERROR_INVALID_VALUE, "the range is still mapped");
    munmap(pointer(address), bytes);
    space().reservations.erase(found);
  });
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long /*flags*/) {
  return api([&] {
    const auto allocation = Handles<Allocation>::find(handle);
    require((address | bytes) % kGranularity == 0, CUDA_ERROR_INVALID_VALUE, "the range breaks the granularity");
    require(offset == 0 && bytes == allocation->bytes(), CUDA_ERROR_NOT_SUPPORTED, "an allocation is mapped whole");
    auto reserved = space().reservations.upper_bound(address);
    require(reserved-- != space().reservations.begin() && address + bytes <= reserved->first + reserved->second,
            CUDA_ERROR_INVALID_VALUE, "the range is not reserved");
    require(is_unused(address, bytes), CUDA_ERROR_INVALID_VALUE, "the range is mapped already");
    map_pages(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, allocation->file);
    add({Mapping::Kind::Mapped, address, bytes, {true, allocation->gpu}, 0, next_id(), allocation});
  });
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  return api([&] {
    for (const Mapping* part : whole_mappings(address, bytes)) remove(part->start, Mapping::Kind::Mapped);
    map_pages(address, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED);
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc* accesses, size_t count) {
  return api([&] {
    const std::lock_guard lock(mappings_lock());
    for (Mapping* part : whole_mappings(address, bytes)) {
      for (const CUmemAccessDesc& access : std::span(accesses, count)) {
        const int gpu = gpu_of(access.location.id), owner = part->home.number;
        require(gpu == owner || machine().gpus[gpu].peer_access[owner] != 0, CUDA_ERROR_INVALID_DEVICE,
                "the GPU has no peer access to the memory's owner");
        part->granted &= ~(1U << gpu);
        if (access.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) part->granted |= 1U << gpu;
      }
    }
  });
}

CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location, CUdeviceptr address) {
  return api([&] {
    const bool admitted = known(address).admits(gpu_of(location->id));
    *flags = admitted ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE;
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* bytes, CUdeviceptr address) {
  return api([&] {
    current_context();
    *base = known(address).start;
    *bytes = known(address).bytes;
  });
}

CUresult cuMemGetHandleForAddressRange(void* /*handle*/, CUdeviceptr /*address*/, size_t /*bytes*/,
                                       CUmemRangeHandleType /*type*/, unsigned long long /*flags*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return api([&] {
    const Mapping& mapping = known(address);
    if (attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID)
      *static_cast<unsigned long long*>(value) = mapping.id;
    else if (attribute == CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE)
      *static_cast<unsigned*>(value) = mapping.allocation && mapping.allocation->allows_gpudirect ? 1 : 0;
    else
      fail("that pointer attribute is not simulated");
  });
}

CUresult cuMemHostRegister(void* address, size_t bytes, unsigned /*flags*/) {
  return api([&] {
    current_context();
    forbid_during_captures();
    require(is_unused(number(address), bytes), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "it is registered already");
    add({Mapping::Kind::Registered, number(address), bytes, {false, place_pages(address)}, kEveryGpu});
  });
}

CUresult cuMemHostUnregister(void* address) {
  return api([&] {
    current_context();
    require(mapping_at(number(address)) != nullptr, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "it is not registered");
    remove(number(address), Mapping::Kind::Registered);
  });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* seen_as, void* address, unsigned /*flags*/) {
  return api([&] {
    known(number(address));
    *seen_as = number(address);
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return api([&] { *address = allocate(bytes, {true, current_context().gpu}, 1U << current_context().gpu); });
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return api([&] { *address = pointer(allocate(bytes, {false, 0}, kEveryGpu)); });
}

CUresult cuMemFree(CUdeviceptr address) {
  return api([&] { free_allocated(address); });
}

CUresult cuMemFreeHost(void* address) {
  return api([&] { free_allocated(number(address)); });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return api([&] {
    *free = free_bytes(current_context().gpu);
    *total = kGpuBytes;
  });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return api([&] {
    require_access(to, bytes);
    require_access(from, bytes);
    submit(stream, at_once(CU_GRAPH_NODE_TYPE_MEMCPY, [=] { std::memmove(pointer(to), pointer(from), bytes); }));
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  return api([&] {
    require(mapping_at(to) != nullptr, CUDA_ERROR_INVALID_VALUE, "the GPU has no such memory");
    require_access(to, bytes);
    const Mapping& mapping = *mapping_at(to);
    // Giving the pages back is much quicker than touching them all.
    const bool discards = value == 0 && mapping.allocation && to == mapping.start && bytes == mapping.bytes;
    submit(stream, at_once(CU_GRAPH_NODE_TYPE_MEMSET, [=] {
             if (!discards || madvise(pointer(to), bytes, MADV_REMOVE) != 0) std::memset(pointer(to), value, bytes);
           }));
  });
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned /*flags*/) {
  return api([&] {
    require(mapping_at(address) != nullptr, CUDA_ERROR_INVALID_VALUE, "the GPU has no such memory");
    auto* const word = static_cast<cuuint32_t*>(pointer(address));
    submit(stream, at_once(CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, [=] { __atomic_store_n(word, value, __ATOMIC_RELEASE); }));
  });
}
