#include "comm/user_memory.hpp"

#include <map>
#include <mutex>

#include "backend/device.hpp"
#include "base/error.hpp"
#include "base/immortal.hpp"
#include "base/limits.hpp"

namespace tutti {
namespace {

struct UserMemory {
  std::mutex mutex;
  std::map<void*, std::unique_ptr<Memory>> live;
};

}  // namespace

void* allocate_user_memory(std::size_t bytes) {
  if (bytes > kMostBytes) fail(ncclInvalidArgument, "size is {}; the limit is {} bytes", bytes, kMostBytes);
  std::unique_ptr<Memory> memory = Device::open(Settings::load().backend)->allocate_buffer(bytes);
  void* const address = memory->data();
  auto& all = immortal<UserMemory>();
  const std::lock_guard lock(all.mutex);
  all.live[address] = std::move(memory);
  return address;
}

void free_user_memory(void* address) {
  auto& all = immortal<UserMemory>();
  std::unique_lock lock(all.mutex);
  const auto freed_after_unlocking = all.live.extract(address);
  lock.unlock();
  if (!freed_after_unlocking)
    fail(ncclInvalidArgument, "ptr {} did not come from ncclMemAlloc, or has been freed", address);
}

}  // namespace tutti
