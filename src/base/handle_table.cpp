#include "base/handle_table.hpp"

#include <pthread.h>

#include <cstdint>
#include <forward_list>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>

#include "base/immortal.hpp"

namespace tutti::handle_table {
namespace {

struct Table {
  /// A fork waits for any change to end. The child takes a new mutex, since threads that it lacks may hold the old.
  Table() {
    pthread_atfork([] { immortal<Table>().mutex().lock_shared(); }, [] { immortal<Table>().mutex().unlock_shared(); },
                   [] {
                     auto& table = immortal<Table>();
                     table.mutexes.emplace_front();
                     table.last_inherited = table.last;
                   });
  }

  std::shared_mutex& mutex() { return mutexes.front(); }

  std::forward_list<std::shared_mutex> mutexes{1};
  std::unordered_map<const void*, std::any> live;
  std::uintptr_t last = 0x7407'7100'0000;
  std::uintptr_t last_inherited = 0;
};

}  // namespace

void* add(std::any value) {
  auto& table = immortal<Table>();
  const std::lock_guard lock(table.mutex());
  void* const handle = reinterpret_cast<void*>(table.last += 64);  // NOLINT(*-int-to-ptr)
  table.live.emplace(handle, std::move(value));
  return handle;
}

void visit(const void* handle, const std::function<void(const std::any&)>& visit) {
  auto& table = immortal<Table>();
  const std::shared_lock lock(table.mutex());
  if (const auto found = table.live.find(handle); found != table.live.end()) visit(found->second);
}

bool is_inherited(const void* handle) {
  return reinterpret_cast<std::uintptr_t>(handle) <= immortal<Table>().last_inherited;
}

void remove(const void* handle) {
  if (is_inherited(handle)) return;
  auto& table = immortal<Table>();
  std::unique_lock lock(table.mutex());
  const auto released_after_unlocking = table.live.extract(handle);
  lock.unlock();
}

}  // namespace tutti::handle_table
