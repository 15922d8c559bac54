#include "watchdog/error_polls.hpp"

#include <gtest/gtest.h>

namespace tutti {
namespace {

using namespace std::chrono_literals;

constexpr Clock::time_point kStart(1h);

Clock::time_point seen_by(std::initializer_list<Clock::duration> times, Clock::duration raised) {
  ErrorPolls polls;
  for (const Clock::duration time : times) polls.note(kStart + time);
  return polls.seen_by(kStart + raised);
}

TEST(ErrorPolls, ARegularPollerIsAwaitedForTwoSecondsAtMost) {
  EXPECT_EQ(seen_by({0s, 1s, 2s}, 2400ms), kStart + 4s);
  EXPECT_EQ(seen_by({0ms, 1ms, 1001ms, 1002ms}, 1400ms), kStart + 3002ms);
}

TEST(ErrorPolls, ItsNextPollEndsTheWaitAfterAMoment) { EXPECT_EQ(seen_by({0s, 1s, 2s}, 1400ms), kStart + 2100ms); }

TEST(ErrorPolls, AnotherThreadsPollDoesNotCutTheWaitShort) {
  EXPECT_GT(seen_by({0s, 1s, 1050ms}, 1400ms), kStart + 2s);
}

TEST(ErrorPolls, NoOtherProgramIsAwaited) {
  for (const Clock::time_point seen :
       {seen_by({}, 10s), seen_by({0s}, 1s), seen_by({0ms, 1ms}, 1s), seen_by({0s, 1s, 9s}, 10s)})
    EXPECT_LT(seen, kStart);
}

}  // namespace
}  // namespace tutti
