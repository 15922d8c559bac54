#include "rma/pool.hpp"

#include <algorithm>

#include "transport/bootstrap/together.hpp"

namespace tutti {
namespace {

constexpr std::size_t kAlignment = kRowBytes;

std::unique_ptr<Memory> allocate_alike(Resources& resources, std::size_t bytes, const Fault& fault) {
  Control& control = resources.control;
  auto memory = together(control, [&] { return resources.device.allocate_buffer(checked_size(bytes)); });
  const std::vector<Bytes> sizes = control.all_gather(to_bytes(bytes), fault);
  for (int rank = 0; rank < control.size(); ++rank)
    if (sizes[rank] != sizes[0])
      fail(ncclInvalidArgument, "rank 0 asked for a pool of {} bytes, but rank {} for {}. All must ask for the same",
           from_bytes<std::size_t>(sizes[0]), rank, from_bytes<std::size_t>(sizes[rank]));
  return memory;
}

}  // namespace

Pool::Pool(Resources& resources, Windows& windows, Launcher& launcher, std::size_t bytes, const Fault& fault)
    : windows_(windows),
      launcher_(launcher),
      bytes_(bytes),
      memory_(allocate_alike(resources, bytes, fault)),
      window_(windows.add(memory_->data(), bytes, WindowUse::Pool, fault)),
      room_(bytes, kAlignment) {}

Pool::~Pool() {
  wait_until_idle(launcher_);
  windows_.forget(window_);
}

tuttiBuffer_t Pool::allocate(std::size_t bytes) {
  checked_size(bytes);
  const std::lock_guard lock(mutex_);
  const std::optional<std::size_t> start = room_.find(bytes);
  if (!start) {
    std::size_t free = 0, largest = 0;
    room_.each_gap([&](std::size_t first, std::size_t end) {
      free += end - first;
      largest = std::max(largest, end - first);
      return true;
    });
    fail(ncclInvalidUsage, "the pool is exhausted: {} bytes were asked for, and {} of {} are free, {} in one piece",
         bytes, free, bytes_, largest);
  }
  if (made_ == INT_MAX) fail(ncclInvalidUsage, "the pool has handed out {} buffers, which is the limit", made_);
  room_.take(*start, bytes);
  const int handle = made_++;
  return buffers_[handle] = {memory_->data() + *start, bytes, handle, window_, *start};
}

void Pool::deallocate(int handle) {
  const std::lock_guard lock(mutex_);
  const auto freed = buffers_.extract(handle);
  if (!freed) fail(ncclInvalidArgument, "the pool has no buffer {}: it was deallocated, or never allocated", handle);
  room_.give_back(freed.mapped().offset);
}

tuttiBuffer_t Pool::get(int handle) const {
  const std::lock_guard lock(mutex_);
  const auto found = buffers_.find(handle);
  return found != buffers_.end() ? found->second : tuttiBuffer_t{.handle = -1};
}

}  // namespace tutti
