#include "cli/timings.hpp"

#include <gtest/gtest.h>

namespace tutti::cli {
namespace {

Case plain(std::int64_t bytes) { return {Kind::AllReduce, false, bytes}; }

Rule rule(std::int64_t from, std::int64_t to, const char* algorithm, int max_blocks = 0) {
  return {Kind::AllReduce, false, from, to, algorithm, max_blocks};
}

TEST(Timings, TheChoiceChangesMidwayBetweenTwoSizesAndEndsJustPastTheLast) {
  Timings timings;
  for (const std::int64_t bytes : {1000, 2000, 4000, 8000}) {
    timings.record(plain(bytes), {"small"}, static_cast<double>(bytes));
    timings.record(plain(bytes), {"large"}, 3000);
  }
  EXPECT_EQ(timings.rules(), (std::vector{rule(0, 2828, "small"), rule(2829, 11313, "large")}));
}

TEST(Timings, NoiseChangesNoChoiceAndEarnsNoCap) {
  Timings timings;
  for (const std::int64_t bytes : {1000, 2000, 4000}) timings.record(plain(bytes), {"one"}, 100);
  timings.record(plain(1000), {"one", 8}, 99);
  timings.record(plain(2000), {"other"}, 99);
  timings.record(plain(4000), {"one", 8}, 90);
  EXPECT_EQ(timings.rules(), (std::vector{rule(0, 2828, "one"), rule(2829, 5656, "one", 8)}));
}

TEST(Timings, OneLuckyOrUnluckyTimingInThreeDecidesNothing) {
  Timings timings;
  for (const double time : {100, 300, 101}) timings.record(plain(1000), {"steady"}, time);
  for (const double time : {90, 107, 106}) timings.record(plain(1000), {"lucky"}, time);
  EXPECT_EQ(timings.time(plain(1000), {"steady"}), 101);
  EXPECT_EQ(timings.rules(), std::vector{rule(0, 1414, "steady")});
}

TEST(Timings, ANearTieNeedsTwoNearTheBest) {
  Timings timings;
  timings.record(plain(1000), {"first"}, 100);
  timings.record(plain(1000), {"far"}, 120);
  EXPECT_FALSE(timings.is_near_tie(plain(1000), {"first"}));
  timings.record(plain(1000), {"near"}, 108);
  for (const Candidate& candidate : timings.candidates())
    EXPECT_EQ(timings.is_near_tie(plain(1000), candidate), candidate.algorithm != "far") << candidate.algorithm;
  EXPECT_EQ(timings.candidates().size(), 3);
  EXPECT_FALSE(timings.is_near_tie(plain(2000), {"first"}));
}

TEST(Timings, ALargeSizeDoesNotSpeakForSmallOnes) {
  Timings timings;
  timings.record(plain(1'000'000), {"large"}, 1);
  EXPECT_EQ(timings.rules(), std::vector{rule(707107, 1414213, "large")});
}

TEST(Timings, WithNothingToChooseThereIsNoRule) {
  Timings timings;
  timings.record(plain(1000), {}, 1);
  EXPECT_TRUE(timings.rules().empty());
}

}  // namespace
}  // namespace tutti::cli
