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

  /// When it will have asked again and had a moment to act. That is in the past unless it asks regularly.
  Clock::time_point next_is_over() const {
    const Clock::duration period = period_;
    return period <= kLongestPeriod ? last_.load() + period + period / 4 + kTimeToAct : Clock::time_point();
  }

 private:
  static constexpr std::chrono::milliseconds kShortestPeriod{20};  // Closer polls are one burst.
  static constexpr std::chrono::milliseconds kLongestPeriod{1500};
  static constexpr std::chrono::milliseconds kTimeToAct{100};

  std::atomic<Clock::time_point> last_{};
  std::atomic<Clock::duration> period_{Clock::duration::max()};
};

}  // namespace tutti
