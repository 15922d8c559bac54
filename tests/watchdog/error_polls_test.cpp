#include "watchdog/error_polls.hpp"

#include <gtest/gtest.h>

namespace tutti {
namespace {

using namespace std::chrono_literals;

constexpr Clock::time_point kStart(1h);

Clock::time_point over_after(std::initializer_list<Clock::duration> times) {
  ErrorPolls polls;
  for (const Clock::duration time : times) polls.note(kStart + time);
  return polls.next_is_over();
}

TEST(ErrorPolls, ARegularPollerIsAwaitedForLittleMoreThanItsPeriod) {
  EXPECT_EQ(over_after({0s, 1s, 2s}), kStart + 3350ms);
  EXPECT_EQ(over_after({0ms, 1ms, 1001ms, 1002ms}), kStart + 2352ms);
}

TEST(ErrorPolls, NoOtherProgramIs) {
  for (const Clock::time_point over :
       {over_after({}), over_after({0s}), over_after({0ms, 1ms}), over_after({0s, 1s, 9s})})
    EXPECT_LT(over, kStart);
}

}  // namespace
}  // namespace tutti
