// How a spinning thread shares its core. With fewer cores than threads, the rank that it waits for may need that core.
#pragma once
#include <sys/resource.h>

#include <cstdint>
#include <functional>
#include <utility>

#include "base/clock.hpp"

namespace tutti {

/// How often the system has given the calling thread's core to another while this one could have run on.
inline long preemptions_of_this_thread() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;
}

/// While no other thread takes the core when offered, most passes do without that system call.
///
/// A yield that takes a whole time slice shows a thread that never yields back, such as a client's wait for its stream.
/// Each further yield would cost as much, whereas a thread that wakes from a nap is let in at once.
class YieldPolicy {
 public:
  enum class Step : std::uint8_t { Spin, Yield, Nap };
  using Meter = std::function<long()>;

  static constexpr std::chrono::microseconds kNap{20};

  explicit YieldPolicy(Meter preemptions = preemptions_of_this_thread) : preemptions_(std::move(preemptions)) {}

  /// What to do after a pass that found no work.
  Step step(Clock::time_point now, Clock::duration idle) const {
    if (now < hogged_until_) return idle < kSpinBeforeNap ? Step::Spin : Step::Nap;
    return now < next_yield_ ? Step::Spin : Step::Yield;
  }

  void note_yield(Clock::time_point before, Clock::time_point after) {
    using namespace std::chrono_literals;
    if (after - before < 5us) next_yield_ = before + 20us;
    if (after - before > 1ms) hogged_until_ = after + 100ms;
    if (after < next_sample_) return;
    next_sample_ = after + 250us;
    if (const long count = preemptions_(); std::exchange(last_count_, count) != count) crowded_until_ = after + 10ms;
    if (after >= crowded_until_) next_yield_ = next_sample_;
  }

 private:
  /// Longer than the pauses between small calls, which a nap would slow.
  static constexpr std::chrono::microseconds kSpinBeforeNap{50};

  Meter preemptions_;
  long last_count_ = 0;
  Clock::time_point next_yield_;
  Clock::time_point next_sample_;
  Clock::time_point crowded_until_;
  Clock::time_point hogged_until_;
};

}  // namespace tutti
