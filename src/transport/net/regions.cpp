#include "transport/net/regions.hpp"

#include <cstring>
#include <tutti/portable.hpp>

#include "backend/device.hpp"
#include "base/error.hpp"
#include "base/limits.hpp"

namespace tutti {

void check_range(std::uint64_t offset, std::uint64_t bytes, std::uint64_t size) {
  if (!lies_within(offset, bytes, size))
    fail(ncclInternalError, "{} bytes at offset {} lie outside a network region of {} bytes", bytes, offset, size);
}

void check_semaphore(std::uint64_t offset, std::uint64_t size) {
  check_range(offset, sizeof(std::uint64_t), size);
  if (offset % sizeof(std::uint64_t) != 0) fail(ncclInternalError, "a semaphore at offset {} is misaligned", offset);
}

RegionId Regions::add(std::span<std::byte> memory, bool on_gpu) {
  regions_.push_back({memory.data(), memory.size(), on_gpu});
  return static_cast<RegionId>(regions_.size() - 1);
}

void Regions::remove(RegionId region) {
  require(region, 0, 0);
  regions_[region].data = nullptr;
}

std::byte* Regions::locate(RegionId region, std::uint64_t offset, std::uint64_t bytes) const {
  if (region >= regions_.size()) fail(ncclInternalError, "there is no network region {}", region);
  const Region& found = regions_[region];
  check_range(offset, bytes, found.size);
  return found.data != nullptr ? found.data + offset : nullptr;
}

std::byte* Regions::require(RegionId region, std::uint64_t offset, std::uint64_t bytes) const {
  std::byte* const data = locate(region, offset, bytes);
  if (data == nullptr) fail(ncclInternalError, "network region {} is no longer registered", region);
  return data;
}

void Regions::read(RegionId region, std::uint64_t offset, std::span<std::byte> to) const {
  copy(region, to.data(), require(region, offset, to.size()), to.size());
}

void Regions::write(RegionId region, std::uint64_t offset, std::span<const std::byte> from) const {
  if (std::byte* const to = locate(region, offset, from.size())) copy(region, to, from.data(), from.size());
}

void Regions::copy(RegionId region, void* to, const void* from, std::size_t bytes) const {
  if (is_on_gpu(region))
    device_->copy(to, from, bytes);
  else
    std::memcpy(to, from, bytes);
}

void Regions::signal(RegionId region, std::uint64_t offset, std::uint64_t value) const {
  std::byte* const semaphore = locate(region, offset, sizeof value);
  check_semaphore(offset, regions_[region].size);
  if (regions_[region].on_gpu) fail(ncclInternalError, "network region {} is GPU memory, so has no semaphores", region);
  if (semaphore != nullptr) store_release(reinterpret_cast<std::uint64_t*>(semaphore), value);
}

}  // namespace tutti
