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

struct Entry {
  std::any value;
  unsigned forks;  ///< When it was made.
};

struct Table {
  /// A fork waits for any change to end. The child takes a new mutex, since threads that it lacks may hold the old.
  Table() {
    pthread_atfork([] { immortal<Table>().mutex().lock_shared(); }, [] { immortal<Table>().mutex().unlock_shared(); },
                   [] {
                     auto& table = immortal<Table>();
                     table.mutexes.emplace_front();
                     ++table.forks;
                   });
  }

  std::shared_mutex& mutex() { return mutexes.front(); }

  std::forward_list<std::shared_mutex> mutexes{1};
  std::unordered_map<const void*, Entry> live;
  std::uintptr_t last = 0x7407'7100'0000;
  unsigned forks = 0;  ///< That led to this process.
};

}  // namespace

void* add(std::any value) {
  auto& table = immortal<Table>();
  const std::lock_guard lock(table.mutex());
  void* const handle = reinterpret_cast<void*>(table.last += 64);  // NOLINT(*-int-to-ptr)
  table.live.emplace(handle, Entry{std::move(value), table.forks});
  return handle;
}

void add_at(const void* address, std::any value) {
  auto& table = immortal<Table>();
  const std::lock_guard lock(table.mutex());
  table.live.insert_or_assign(address, Entry{std::move(value), table.forks});
}

void visit(const void* handle, const std::function<void(const std::any&)>& visit) {
  auto& table = immortal<Table>();
  const std::shared_lock lock(table.mutex());
  if (const auto found = table.live.find(handle); found != table.live.end()) visit(found->second.value);
}

bool is_inherited(const void* handle) {
  auto& table = immortal<Table>();
  if (table.forks == 0) return false;
  const std::shared_lock lock(table.mutex());
  const auto found = table.live.find(handle);
  return found != table.live.end() && found->second.forks != table.forks;
}

void remove(const void* handle) {
  if (is_inherited(handle)) return;
  auto& table = immortal<Table>();
  std::unique_lock lock(table.mutex());
  const auto released_after_unlocking = table.live.extract(handle);
  lock.unlock();
}

}  // namespace tutti::handle_table
