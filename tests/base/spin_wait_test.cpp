// How a wait on the host shares its core.
#include <gtest/gtest.h>

#include <thread>
#include <tutti/watch.hpp>

namespace {

int yields = 0;

}  // namespace

/// As beside a thread that takes its whole time slice.
extern "C" int sched_yield() noexcept {
  ++yields;
  return usleep(2000);
}

namespace tutti {
namespace {

TEST(SpinWait, NapsRatherThanYieldsToAThreadThatKeepsTheCore) {
  int polls = 0;
  std::jthread([&] {
    for (SpinWait spin; !spin.should_check_abort();) ++polls;
  }).join();
  EXPECT_GE(yields, 1);
  EXPECT_LE(yields, 64);  // One, and one more whenever the hog has been forgotten.
  EXPECT_LT(polls, 1000) << "the first look at the abort flag is late";
}

TEST(HogDetector, RemembersOnlyASlowYieldAndOnlyForAWhile) {
  constexpr std::int64_t kMillisecond = 1'000'000, kStart = 1000 * kMillisecond;
  detail::HogDetector detector;
  detector.note_yield(kStart, kStart + kMillisecond / 2);
  EXPECT_FALSE(detector.is_hogged(kStart + kMillisecond));
  detector.note_yield(kStart + kMillisecond, kStart + 4 * kMillisecond);
  EXPECT_TRUE(detector.is_hogged(kStart + 90 * kMillisecond));
  EXPECT_FALSE(detector.is_hogged(kStart + 110 * kMillisecond));
}

}  // namespace
}  // namespace tutti
