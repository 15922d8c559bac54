#pragma once
#include <chrono>

namespace tutti {

using Clock = std::chrono::steady_clock;

inline Clock::duration from_seconds(double seconds) {
  constexpr double kForever = 1e9;  // Far from overflowing a time point.
  return std::chrono::duration_cast<Clock::duration>(
      std::chrono::duration<double>(seconds < kForever ? seconds : kForever));
}

}  // namespace tutti
