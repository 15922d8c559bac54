#include "comm/handles.hpp"

#include <pthread.h>

#include <forward_list>
#include <shared_mutex>
#include <thread>
#include <unordered_map>

#include "base/immortal.hpp"

namespace tutti {
namespace {

struct Table {
  std::shared_mutex mutex;  // Never held across a wait, so a client's watchdog thread is never held up.
  std::unordered_map<ncclComm_t, std::shared_ptr<Communicator>> live;
};

struct Handles {
  /// A forked child has none of its parent's threads, so it must never run their owners' destructors.
  Handles() {
    pthread_atfork(nullptr, nullptr, [] { immortal<Handles>().table = &immortal<Handles>().tables.emplace_front(); });
  }

  std::forward_list<Table> tables{1};
  Table* table = &tables.front();
  std::atomic<std::uintptr_t> last = 0x7407'7100'0000;
};

Table& table() { return *immortal<Handles>().table; }

}  // namespace

ncclComm_t make_handle(std::shared_ptr<Communicator> communicator) {
  auto* const handle = reinterpret_cast<ncclComm_t>(immortal<Handles>().last += 64);  // NOLINT(*-int-to-ptr)
  const std::lock_guard lock(table().mutex);
  table().live[handle] = std::move(communicator);
  return handle;
}

std::shared_ptr<Communicator> try_look_up(ncclComm_t handle) {
  const std::shared_lock lock(table().mutex);
  const auto found = table().live.find(handle);
  return found == table().live.end() ? nullptr : found->second;
}

std::shared_ptr<Communicator> look_up(ncclComm_t handle) {
  if (handle == nullptr) fail(ncclInvalidArgument, "comm is NULL");
  auto communicator = try_look_up(handle);
  if (!communicator)
    fail(ncclInvalidArgument,
         "comm {} is not a live communicator: it has been destroyed, or another library or process made it",
         static_cast<void*>(handle));
  return communicator;
}

std::shared_ptr<Communicator> look_up_ready(ncclComm_t handle) {
  auto communicator = look_up(handle);
  if (communicator->state() == ncclInProgress && !communicator->takes_calls_meanwhile())
    fail(ncclInvalidArgument,
         "comm has an operation in progress; poll ncclCommGetAsyncError until it is not ncclInProgress");
  return communicator;
}

std::shared_ptr<Communicator> look_up_idle(ncclComm_t handle) {
  auto communicator = look_up_ready(handle);
  while (communicator->state() == ncclInProgress) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  communicator->take_calls_meanwhile(false);
  return communicator;
}

void forget_handle(ncclComm_t handle) {
  std::unique_lock lock(table().mutex);
  const auto released_after_unlocking = table().live.extract(handle);
  lock.unlock();
}

}  // namespace tutti
