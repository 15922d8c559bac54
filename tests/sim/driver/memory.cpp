#include "memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "graphs.hpp"
#include "host.hpp"
#include "multicast.hpp"

namespace sim {
namespace {

constexpr std::size_t kGpuBytes = std::size_t{16} << 30;
const Gpus kEveryGpu = Gpus().set();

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
    const bool is_imported = mapping.allocation && mapping.allocation->is_imported;
    if (mapping.home.on_gpu && mapping.home.number == gpu && !is_imported) used += mapping.bytes;
  }
  return kGpuBytes - std::min(used, kGpuBytes);
}

std::uintptr_t allocate(std::size_t bytes, Home home, Gpus granted) {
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
    require(part->granted.any(), CUDA_ERROR_INVALID_VALUE, "cuMemSetAccess has not been called");
    require(part->team() == nullptr, CUDA_ERROR_INVALID_VALUE, "the address is a multicast one");
    if (part->holds(address + bytes - 1)) return;
  }
  require(mapping_at(address) == nullptr || bytes == 0, CUDA_ERROR_INVALID_VALUE, "the range runs past its memory");
}

/// A GPU of another host needs a fabric handle.
bool can_reach(int gpu, const Mapping& mapping) {
  if (mapping.team() != nullptr) return std::ranges::count(mapping.team()->members(), gpu) == 1;
  const Gpu& own = machine().gpus[gpu];
  const int owner = mapping.home.number;
  if (own.host == machine().gpus[owner].host) return gpu == owner || own.peer_access[owner] != 0;
  return own.nvlinks_to[owner] > 0 && mapping.allocation->handle_types == kFabricHandleType;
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
  if (Team::count_bindings() > 0) counts["multicast bindings"] = Team::count_bindings();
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
    require_handle_types(gpu, properties->requestedHandleTypes);
    const auto made =
        std::make_shared<Allocation>(Allocation{File::create(gpu, bytes), properties->requestedHandleTypes});
    made->allows_gpudirect = properties->allocFlags.gpuDirectRDMACapable != 0;
    Handles<Allocation>::add(handle, made);
  });
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  return api([&] {
    const Mapping& mapping = known(number(address));
    require(mapping.kind == Mapping::Kind::Mapped, CUDA_ERROR_INVALID_VALUE);
    ++Handles<Allocation>::add(handle, mapping.allocation).handles;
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
    if (allocation->team)
      allocation->team->members();  // Only multimem instructions work here, so the pages stay closed.
    else
      map_pages(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, allocation->file->descriptor);
    add({Mapping::Kind::Mapped, address, bytes, {true, allocation->gpu()}, {}, next_id(), allocation});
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
        const int gpu = gpu_of(access.location.id);
        require(can_reach(gpu, *part), CUDA_ERROR_INVALID_DEVICE, "the GPU has no peer access to the memory's owner");
        part->granted[gpu] = access.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE;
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
    else if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
      *static_cast<unsigned*>(value) = mapping.home.on_gpu ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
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
  return api([&] { *address = allocate(bytes, {true, current_context().gpu}, Gpus().set(current_context().gpu)); });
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

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) {
  return api([&] { *bytes = kGpuBytes; });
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

static void write_word(CUstream stream, CUdeviceptr address, cuuint32_t value) {
  require(mapping_at(address) != nullptr, CUDA_ERROR_INVALID_VALUE, "the GPU has no such memory");
  auto* const word = static_cast<cuuint32_t*>(pointer(address));
  submit(stream, at_once(CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, [=] { __atomic_store_n(word, value, __ATOMIC_RELEASE); }));
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned /*flags*/) {
  return api([&] { write_word(stream, address, value); });
}

CUresult cuStreamBatchMemOp(CUstream stream, unsigned count, CUstreamBatchMemOpParams* steps, unsigned /*flags*/) {
  return api([&] {
    for (const CUstreamBatchMemOpParams& step : std::span(steps, count)) {
      if (step.operation == CU_STREAM_MEM_OP_WRITE_VALUE_32) {
        write_word(stream, step.writeValue.address, step.writeValue.value);
        continue;
      }
      const auto wait = step.waitValue;
      if (wait.operation != CU_STREAM_MEM_OP_WAIT_VALUE_64 || wait.flags != CU_STREAM_WAIT_VALUE_GEQ)
        fail("that stream memory operation is not simulated");
      require_access(wait.address, sizeof wait.value64);
      const Step has_reached = [wait] {
        return __atomic_load_n(static_cast<cuuint64_t*>(pointer(wait.address)), __ATOMIC_ACQUIRE) >= wait.value64;
      };
      submit(stream, {CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, [has_reached] { return has_reached; }});
    }
  });
}
