// Streams that get their first kernels from several threads at once can end up one behind the other, as if in one
// hardware queue. That is fatal if their kernels wait for each other, so threads take turns to use a stream first.
#pragma once
#include <chrono>
#include <mutex>
#include <unordered_set>

#include "backend/cuda/driver.hpp"

namespace tutti {

inline unsigned long long id_of(CUstream stream) {
  unsigned long long id = 0;
  check(driver().cuStreamGetId(stream, &id), "use the stream");
  return id;
}

/// The streams that one launcher has used.
class FirstUses {
 public:
  using Mutex = std::recursive_timed_mutex;
  using Turn = std::unique_lock<Mutex>;

  /// All launchers of a context share `mutex`.
  explicit FirstUses(Mutex& mutex) : mutex_(mutex) {}

  /// Hold the result while giving the stream work. It is empty if the stream is known, and also after a long wait,
  /// since the other thread's launch may be blocked until this thread's kernel has run.
  [[nodiscard]] Turn take_turn(unsigned long long stream_id) {
    if (used_.size() == kMostRemembered) used_.clear();
    return used_.insert(stream_id).second ? Turn(mutex_, kLongestWait) : Turn();
  }

 private:
  static constexpr std::size_t kMostRemembered = 1024;
  static constexpr std::chrono::milliseconds kLongestWait{500};

  Mutex& mutex_;
  std::unordered_set<unsigned long long> used_;
};

}  // namespace tutti
