// How a polling thread of the host offers its core to others. For host code only.
#pragma once
#include <sched.h>
#include <unistd.h>

#include <cstdint>
#include <ctime>

namespace tutti::detail {

/// A yield that takes a whole time slice shows a thread that never yields back, such as a compiler or a client's wait
/// for its stream. Each further yield would cost as much, whereas a thread that wakes from a nap is let in at once.
/// Times are in nanoseconds.
class HogDetector {
 public:
  static constexpr unsigned kNapMicroseconds = 20;

  bool is_hogged(std::int64_t now) const { return now < hogged_until_; }

  void note_yield(std::int64_t before, std::int64_t after) {
    if (after - before > kTimeSlice) hogged_until_ = after + kMemory;
  }

 private:
  static constexpr std::int64_t kTimeSlice = 1'000'000;
  static constexpr std::int64_t kMemory = 100'000'000;

  std::int64_t hogged_until_ = 0;
};

/// Yields, or naps while the core is hogged. Returns whether it napped.
inline bool yield_or_nap() {
  static thread_local HogDetector detector;
  const auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * std::int64_t{1'000'000'000} + time.tv_nsec;
  };
  const std::int64_t before = now();
  if (detector.is_hogged(before)) {
    usleep(HogDetector::kNapMicroseconds);
    return true;
  }
  sched_yield();
  detector.note_yield(before, now());
  return false;
}

}  // namespace tutti::detail
