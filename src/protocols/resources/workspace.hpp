// The memory that every kernel touches before it learns whether the communicator still stands. A captured graph keeps
// it alive, so a replay after the communicator's end poisons its output instead of crashing.
#pragma once
#include <memory>

#include "backend/device.hpp"
#include "protocols/resources/memory_plan.hpp"

namespace tutti {

class Workspace {
 public:
  Workspace(std::shared_ptr<Device> device, const MemoryPlan& plan, int rank, int ranks);

  const Context& context() const { return context_; }
  const Memory& local() const { return *local_; }

  template <class T = std::byte>
  T* at(std::size_t offset) const {
    return reinterpret_cast<T*>(local_->data() + offset);
  }

  /// For Launcher::count_backlog_in.
  std::uint64_t* backlog_word() const;

  /// Ends every wait, and makes later kernels give up at once. It does not wait, and it is safe from any thread.
  void stop_kernels() noexcept;

  /// Makes kernels give up at once, or work again, from the moment that it returns. For when none is running.
  void set_usable(bool usable);

 private:
  std::shared_ptr<Device> device_;
  std::unique_ptr<Memory> status_;  // In host memory: the log, the stop flag, the backlog, then who is awaited.
  std::unique_ptr<Memory> local_;
  std::uint64_t* stop_;
  Context context_;
};

}  // namespace tutti
