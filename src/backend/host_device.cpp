#include "backend/host_device.hpp"

#include <atomic>
#include <map>
#include <mutex>
#include <tutti/watch.hpp>

#include "base/error.hpp"
#include "base/immortal.hpp"
#include "base/thread.hpp"

namespace tutti {
namespace {

/// Host memory that ncclMemAlloc gave out, which is the only kind that peers can map.
class HostBuffer : public HostMemory {
 public:
  explicit HostBuffer(std::size_t bytes) : HostMemory(bytes) {
    const std::lock_guard lock(all().mutex);
    id_ = ++all().made;
    all().by_end[data() + size()] = this;
  }

  ~HostBuffer() override {
    const std::lock_guard lock(all().mutex);
    all().by_end.erase(data() + size());
  }

  /// Calls `visit` with the buffer that holds `address`, if one does.
  template <class Visit>
  static void find(const void* address, const Visit& visit) {
    const std::lock_guard lock(all().mutex);
    const auto found = all().by_end.upper_bound(address);
    if (found != all().by_end.end() && found->second->data() <= address) visit(*found->second);
  }

  std::uint64_t id() const { return id_; }

 private:
  struct All {
    std::mutex mutex;
    std::map<const void*, const HostBuffer*> by_end;
    std::uint64_t made = 0;
  };
  static All& all() { return immortal<All>(); }

  std::uint64_t id_;
};

class HostLauncher : public Launcher {
 public:
  void begin(Streams /*streams*/, const std::shared_ptr<void>& /*needed*/) override {}
  void mark(cudaEvent_t /*event*/) override {}
  void end() override {}
  cudaStream_t fork(Streams streams) override { return streams[0]; }
  void join(Streams /*streams*/) override {}
  bool idle() override { return !has_backlog(); }
  void count_backlog_in(std::uint64_t* /*word*/) override {}
  bool has_backlog() const override { return running_ > 0; }

  void launch(const Launch& launch) override {
    ++running_;
    run(launch);
    --running_;
  }

  void launch_beside(const Launch& launch) override {
    beside_ = start_thread("tutti-beside", [launch] { run(launch); });
    ++running_;
  }

  void copy(std::span<const Copy> copies, std::span<const Copy> beside) override {
    for (const std::span<const Copy> list : {copies, beside})
      for (const Copy& one : list) std::memcpy(one.to, one.from, one.bytes);
  }

  void write_and_wait(std::span<const StreamWord> writes, std::span<const StreamWord> waits) override {
    ++running_;
    for (const auto& [word, value] : writes) std::atomic_ref(half_of(word, 0)).store(value);
    for (const auto& [word, value] : waits)
      for (SpinWait spin; load_acquire(word) < value;) spin.should_check_abort();  // Only for its pauses.
    --running_;
  }

  void rejoin() override {
    beside_.join();
    --running_;
  }

 private:
  /// One block at a time, which every kernel allows for.
  static void run(const Launch& launch) {
    for (int block = 0; block < launch.blocks; ++block) launch.kernel->run({block, launch.blocks}, launch.arguments);
  }

  std::atomic<int> running_ = 0;
  std::thread beside_;
};

}  // namespace

/// A single word may be a flag, which another thread sets too.
void HostDevice::copy(void* to, const void* from, std::size_t bytes) {
  const auto addresses = reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from);
  if (bytes == sizeof(std::uint64_t) && addresses % bytes == 0)
    HostDevice::start_copy(to, from, bytes);
  else
    std::memcpy(to, from, bytes);
}

/// Word by word, since a running kernel may be polling the target.
void HostDevice::start_copy(void* to, const void* from, std::size_t bytes) {
  for (std::size_t i = 0; i < bytes / sizeof(std::uint64_t); ++i)
    store_relaxed(static_cast<std::uint64_t*>(to) + i, load_relaxed(static_cast<const std::uint64_t*>(from) + i));
}

std::unique_ptr<Memory> HostDevice::allocate_buffer(std::size_t bytes) { return std::make_unique<HostBuffer>(bytes); }

std::optional<Allocation> HostDevice::share_allocation(const void* address) {
  std::optional<Allocation> allocation;
  HostBuffer::find(address, [&](const HostBuffer& buffer) {
    allocation = {buffer.data(), buffer.size(), buffer.share()};
  });
  return allocation;
}

std::uint64_t HostDevice::allocation_id(const void* address) {
  std::uint64_t id = 0;
  HostBuffer::find(address, [&](const HostBuffer& buffer) { id = buffer.id(); });
  return id;
}

std::shared_ptr<Launcher> HostDevice::make_launcher(const Settings& /*settings*/) {
  return std::make_shared<HostLauncher>();
}

}  // namespace tutti
