// When a program asks ncclCommGetAsyncError.
//
// PyTorch's nccl2 backend takes a kernel's end for success, and asks for errors only once a second. That is safe under
// NCCL, whose kernels wait until they are aborted. So after a fault, ours wait until such a program has asked again.
#pragma once
#include <atomic>

#include "base/clock.hpp"

namespace tutti {

/// Safe to use from any thread, and takes no lock.
class ErrorPolls {
 public:
  void note(Clock::time_point now) {
    const Clock::duration gap = now - last_.exchange(now);
    if (gap >= kShortestPeriod) period_ = gap;
  }

  /// The latest time by which it will have seen a fault of `raised`, and had a moment to act. That is in the past
  /// unless it asks regularly. The period says only that, since another thread's poll can shorten it.
  Clock::time_point seen_by(Clock::time_point raised) const {
    const Clock::time_point last = last_;
    if (period_.load() > kLongestPeriod) return {};
    return last + (last > raised ? kTimeToAct : kLongestWait);
  }

 private:
  static constexpr std::chrono::milliseconds kShortestPeriod{20};  // Closer polls are one burst.
  static constexpr std::chrono::milliseconds kLongestPeriod{1500};
  static constexpr std::chrono::milliseconds kLongestWait{2000};
  static constexpr std::chrono::milliseconds kTimeToAct{100};

  std::atomic<Clock::time_point> last_{};
  std::atomic<Clock::duration> period_{Clock::duration::max()};
};

}  // namespace tutti
