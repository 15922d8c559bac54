// For state that one thread polls without pause, and that others change now and then. A plain mutex is not fair, and
// the poller would win it back every time.
#pragma once
#include <sched.h>

#include <atomic>
#include <mutex>

namespace tutti {

class PollerMutex {
 public:
  [[nodiscard]] std::unique_lock<std::mutex> lock() {
    ++waiting_;
    std::unique_lock held(mutex_);
    --waiting_;
    return held;
  }

  /// For the poller, at the start of each pass.
  [[nodiscard]] std::unique_lock<std::mutex> lock_after_others() {
    while (waiting_ > 0) sched_yield();
    return std::unique_lock(mutex_);
  }

 private:
  std::mutex mutex_;
  std::atomic<int> waiting_ = 0;
};

}  // namespace tutti
