#include "multicast.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "inspect.hpp"
#include "memory.hpp"

namespace sim {

/// CUmulticastObjectProp, which CUDA 12.0 lacks.
struct Properties {
  unsigned members;
  std::size_t bytes;
  unsigned long long handle_types;
  unsigned long long flags;
};

namespace {

constexpr int kMostBindings = 64;  // Of one GPU.
int bindings = 0;

std::span<std::byte> map_whole(const File& file) {
  void* const pages = mmap(nullptr, file.bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor, 0);
  if (pages == MAP_FAILED) fail("cannot map a multicast object or its memory");
  return {static_cast<std::byte*>(pages), file.bytes()};
}

Team& team_of(CUmemGenericAllocationHandle handle) {
  Team* const team = Handles<Allocation>::find(handle)->team.get();
  require(team != nullptr, CUDA_ERROR_INVALID_VALUE, "the handle is not of a multicast object");
  return *team;
}

CUresult granularity(std::size_t* bytes, const Properties* /*properties*/, int option) {
  return api([&] { *bytes = option == 0 ? kGranularity : 256 * kGranularity; });
}

CUresult create_team(CUmemGenericAllocationHandle* handle, const Properties* properties) {
  return api([&] {
    const int gpu = current_context().gpu;
    require(machine().has_multicast(gpu), CUDA_ERROR_NOT_SUPPORTED, "the GPU has no multicast");
    require(properties->members > 1 && properties->flags == 0, CUDA_ERROR_INVALID_VALUE, "a team has several GPUs");
    require(properties->bytes > 0 && properties->bytes % kGranularity == 0, CUDA_ERROR_INVALID_VALUE,
            "the size breaks the granularity");
    require_handle_types(gpu, properties->handle_types);
    require(!machine().has_defect("no-multicast-objects", gpu), CUDA_ERROR_OUT_OF_MEMORY);
    Handles<Allocation>::add(
        handle, Team::create(static_cast<int>(properties->members), properties->bytes, properties->handle_types));
  });
}

CUresult add_device(CUmemGenericAllocationHandle handle, CUdevice device) {
  return api([&] { team_of(handle).add(gpu_of(device)); });
}

CUresult bind_address(CUmemGenericAllocationHandle handle, std::size_t offset, CUdeviceptr address, std::size_t bytes,
                      unsigned long long /*flags*/) {
  return api([&] {
    const Mapping* const mapping = mapping_at(address);
    require(mapping != nullptr && mapping->allocation && !mapping->team(), CUDA_ERROR_INVALID_VALUE,
            "the memory is not from cuMemCreate");
    team_of(handle).bind(offset, *mapping->allocation, address - mapping->start, bytes);
  });
}

CUresult unbind_range(CUmemGenericAllocationHandle handle, CUdevice device, std::size_t offset, std::size_t bytes) {
  return api([&] { team_of(handle).unbind(gpu_of(device), offset, bytes); });
}

}  // namespace

struct Team::Shared {
  /// Only its GPU's process writes it.
  struct Binding {
    File::Name file;
    std::size_t offset, file_offset;
    std::atomic<std::size_t> bytes;  // Zero if it is free.
  };

  int members;
  std::size_t bytes;
  unsigned handle_types;
  std::atomic<int> arrivals;
  std::array<std::atomic<int>, kMostGpus> arrival_of;  // From 1, or zero for a GPU that is no member.
  std::array<std::array<Binding, kMostBindings>, kMostGpus> bindings;
};

std::shared_ptr<Allocation> Team::create(int members, std::size_t bytes, unsigned handle_types) {
  const std::shared_ptr<File> file = File::create(File::kNoGpu, sizeof(Shared));
  const auto team = std::make_shared<Team>(file);
  team->shared_->members = members;
  team->shared_->bytes = bytes;
  team->shared_->handle_types = handle_types;
  return std::make_shared<Allocation>(Allocation{.file = file, .handle_types = handle_types, .team = team});
}

Team::Team(std::shared_ptr<File> file)
    : file_(std::move(file)), shared_(reinterpret_cast<Shared*>(map_whole(*file_).data())) {}

Team::~Team() {
  for (const auto& [inode, view] : views_) munmap(view.data(), view.size());
  munmap(shared_, sizeof(Shared));
}

std::size_t Team::bytes() const { return shared_->bytes; }
int Team::count_bindings() { return bindings; }

std::vector<int> Team::members() const {
  std::vector<int> gpus(shared_->members, File::kNoGpu);
  for (int gpu = 0; gpu < kMostGpus; ++gpu)
    if (const int arrival = shared_->arrival_of[gpu]) gpus[arrival - 1] = gpu;
  require(std::ranges::count(gpus, File::kNoGpu) == 0, CUDA_ERROR_NOT_READY,
          "it would block until every GPU has been added");
  return gpus;
}

void Team::add(int gpu) {
  require(machine().has_multicast(gpu), CUDA_ERROR_NOT_SUPPORTED, "the GPU has no multicast");
  require(shared_->arrival_of[gpu] == 0, CUDA_ERROR_INVALID_VALUE, "the GPU has been added already");
  for (int other = 0; other < kMostGpus; ++other)
    require(shared_->arrival_of[other] == 0 || machine().gpus[gpu].nvlinks_to[other] > 0, CUDA_ERROR_INVALID_DEVICE,
            "no switch joins the team's GPUs");
  require(!machine().has_defect("multicast-join-fails", gpu), CUDA_ERROR_SYSTEM_NOT_READY);
  const int arrival = ++shared_->arrivals;
  require(arrival <= shared_->members, CUDA_ERROR_INVALID_VALUE, "the team is full");
  shared_->arrival_of[gpu] = arrival;
}

void Team::bind(std::size_t offset, const Allocation& memory, std::size_t memory_offset, std::size_t bytes) {
  const int gpu = memory.gpu();
  require(std::ranges::count(members(), gpu) == 1 && !memory.is_imported, CUDA_ERROR_INVALID_VALUE,
          "the memory is not a member's own");
  require(bytes > 0 && (offset | memory_offset | bytes) % kGranularity == 0, CUDA_ERROR_INVALID_VALUE,
          "the range breaks the granularity");
  require(offset + bytes <= shared_->bytes && memory_offset + bytes <= memory.bytes(), CUDA_ERROR_INVALID_VALUE,
          "the range runs past the object or the memory");
  require(shared_->handle_types == 0 || memory.handle_types != 0, CUDA_ERROR_INVALID_VALUE,
          "a shareable object takes only shareable memory");
  require(!machine().has_defect(offset == 0 ? "multicast-bind-fails" : "window-bind-fails", gpu),
          CUDA_ERROR_ILLEGAL_STATE);
  auto& all = shared_->bindings[gpu];
  for (const Shared::Binding& other : all)
    require(other.bytes == 0 || other.offset >= offset + bytes || offset >= other.offset + other.bytes,
            CUDA_ERROR_INVALID_VALUE, "the range is bound already");
  auto* const free = std::ranges::find_if(all, [](const Shared::Binding& one) { return one.bytes == 0; });
  if (free == all.end()) fail("so many bindings are not simulated");
  free->file = memory.file->name();
  free->offset = offset;
  free->file_offset = memory_offset;
  free->bytes = bytes;
  own_bindings_[{gpu, offset}] = memory.file;
  ++bindings;
}

void Team::unbind(int gpu, std::size_t offset, std::size_t bytes) {
  auto& all = shared_->bindings[gpu];
  auto* const bound =
      std::ranges::find_if(all, [&](const Shared::Binding& one) { return one.bytes == bytes && one.offset == offset; });
  require(bound != all.end(), CUDA_ERROR_INVALID_VALUE, "the range is not one binding");
  bound->bytes = 0;
  own_bindings_.erase({gpu, offset});
  --bindings;
}

std::span<std::byte> Team::memory_at(int gpu, std::size_t offset) {
  for (const Shared::Binding& binding : shared_->bindings[gpu]) {
    const std::size_t bytes = binding.bytes;
    if (bytes == 0 || offset - binding.offset >= bytes) continue;
    std::span<std::byte>& view = views_[binding.file.inode];
    if (view.empty()) {
      const std::shared_ptr<File> file = File::open(binding.file);
      if (!file) return {};
      view = map_whole(*file);
    }
    return view.subspan(binding.file_offset, bytes).subspan(offset - binding.offset);
  }
  return {};
}

std::vector<const std::byte*> memory_behind(const void* address) {
  const std::lock_guard lock(mappings_lock());
  const auto at = reinterpret_cast<std::uintptr_t>(address);
  const Mapping* const mapping = mapping_at(at);
  std::vector<const std::byte*> parts;
  for (int gpu = 0; mapping != nullptr && mapping->team() != nullptr && gpu < kMostGpus; ++gpu)
    if (const std::span<std::byte> part = mapping->team()->memory_at(gpu, at - mapping->start); !part.empty())
      parts.push_back(part.data());
  return parts;
}

}  // namespace sim

using namespace sim;

SIM_SINCE(12010, "cuMulticastGetGranularity", granularity)
SIM_SINCE(12010, "cuMulticastCreate", create_team)
SIM_SINCE(12010, "cuMulticastAddDevice", add_device)
SIM_SINCE(12010, "cuMulticastBindAddr", bind_address)
SIM_SINCE(12010, "cuMulticastUnbind", unbind_range)
