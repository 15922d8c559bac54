// Estimates how much of its time a rank spends waiting for peers, at no cost to its kernels.
#pragma once
#include <algorithm>
#include <cmath>
#include <optional>
#include <random>
#include <utility>

#include "base/clock.hpp"

namespace tutti {

/// A kernel that waits sets a flag every few milliseconds, and each poll of the watchdog clears them. A look at the
/// flags just after a poll is therefore a sample of whether the rank is waiting. Samples are taken only while it has
/// waited lately, at random intervals so that they do not keep step with the program.
class WaitMeter {
 public:
  /// From a poll to its sample. A wait much shorter than this goes unseen.
  static constexpr std::chrono::milliseconds kExposure{4};
  /// Older samples fade with this time constant.
  static constexpr double kMemorySeconds = 6;
  static constexpr double kSamplesPerSecond = 50;

  explicit WaitMeter(std::uint32_t seed) : random_(seed) {}

  /// After each poll. Returns the pause after the sample, if one is to be taken.
  std::optional<Clock::duration> on_poll(Clock::time_point now, bool has_waited) {
    if (has_waited) sampling_until_ = now + std::min(kLongestSampling, kShortestSampling + from_seconds(100 * share_));
    if (now < sampling_until_) return from_seconds(pause_seconds_(random_));
    add(now, false);
    return std::nullopt;
  }

  void add(Clock::time_point now, bool is_waiting) {
    // A sample stands for the time since the last, unless that was before sampling began.
    const double seconds = std::chrono::duration<double>(now - std::exchange(sampled_at_, now)).count();
    share_ *= std::exp(-seconds / kMemorySeconds);
    if (is_waiting) share_ += 1 - std::exp(-std::min(seconds, kLongestSample) / kMemorySeconds);
  }

  /// From 0 to 1.
  double share() const { return share_; }

 private:
  // One brief wait must not keep an idle process awake.
  static constexpr Clock::duration kShortestSampling = std::chrono::milliseconds(200);
  static constexpr Clock::duration kLongestSampling = std::chrono::seconds(5);
  static constexpr double kLongestSample = 0.05;

  std::mt19937 random_;
  std::uniform_real_distribution<double> pause_seconds_{0.008, 0.024};
  Clock::time_point sampling_until_;
  Clock::time_point sampled_at_;
  double share_ = 0;
};

}  // namespace tutti
