// How a thread that must poll stays prompt after recent work, and cheap without any.
#pragma once
#include <algorithm>
#include <chrono>
#include <ctime>
#include <functional>
#include <optional>

#include "base/clock.hpp"

namespace tutti {

/// A nap is at most this share of the pause so far, which bounds what it adds to the program's time.
inline constexpr int kPausePerNap = 16;
inline constexpr std::chrono::nanoseconds kUsualNap = std::chrono::milliseconds(16);

/// How long the proxy may sleep once it has been idle for `idle`. Zero means that it keeps spinning.
/// A graph replay makes no host call, so only a look at the queue notices it. `owed` is the sleep that would pay for
/// the looks so far.
constexpr std::chrono::nanoseconds nap_after(std::chrono::nanoseconds idle, std::chrono::nanoseconds owed = {}) {
  constexpr std::chrono::nanoseconds kSpin = std::chrono::milliseconds(4);
  constexpr std::chrono::nanoseconds kLongestNap = std::chrono::milliseconds(100);
  if (idle < kSpin) return std::chrono::nanoseconds::zero();
  return std::min(idle / kPausePerNap, std::clamp(owed, kUsualNap, kLongestNap));
}

inline std::chrono::nanoseconds processor_time_of_this_thread() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

/// Holds the calling thread to a quarter of 1% of a core in a long pause. No fixed nap can: waking with cold caches
/// takes tens of microseconds, and several times that in a sandbox or with many communicators to look at.
class Backoff {
 public:
  using Meter = std::function<std::chrono::nanoseconds()>;

  explicit Backoff(Meter used = processor_time_of_this_thread) : used_(std::move(used)) {}

  void note_work(Clock::time_point now) {
    last_work_ = now;
    start_.reset();
  }

  Clock::duration idle(Clock::time_point now) const { return now - last_work_; }

  std::chrono::nanoseconds nap(Clock::time_point now) {
    const Clock::duration idle = this->idle(now);
    if (idle < kPausePerNap * kUsualNap) return nap_after(idle);
    const std::chrono::nanoseconds used = used_();
    if (!start_) start_ = {now, used};
    return nap_after(idle, kTimePerTimeUsed * (used - start_->used) - (now - start_->time));
  }

 private:
  static constexpr int kTimePerTimeUsed = 400;

  struct Reading {
    Clock::time_point time;
    std::chrono::nanoseconds used;
  };

  Meter used_;
  Clock::time_point last_work_;
  std::optional<Reading> start_;  // Of the long part of the present pause.
};

}  // namespace tutti
