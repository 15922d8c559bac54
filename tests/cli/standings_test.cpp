#include "cli/standings.hpp"

#include <gtest/gtest.h>

namespace tutti::cli {
namespace {

Case plain(std::int64_t bytes) { return {Kind::AllReduce, false, bytes}; }

Rule rule(std::int64_t from, std::int64_t to, const char* algorithm, int max_blocks = 0) {
  return {Kind::AllReduce, false, from, to, algorithm, max_blocks};
}

TEST(Standings, TheChoiceChangesMidwayBetweenTwoSizesAndEndsJustPastTheLast) {
  Standings standings;
  for (const std::int64_t bytes : {1000, 2000, 4000, 8000}) {
    standings.record(plain(bytes), {"small"}, static_cast<double>(bytes));
    standings.record(plain(bytes), {"large"}, 3000);
  }
  EXPECT_EQ(standings.rules(), (std::vector{rule(0, 2828, "small"), rule(2829, 11313, "large")}));
}

TEST(Standings, NoiseChangesNoChoiceAndEarnsNoCap) {
  Standings standings;
  for (const std::int64_t bytes : {1000, 2000, 4000}) standings.record(plain(bytes), {"one"}, 100);
  standings.record(plain(1000), {"one", 8}, 99);
  standings.record(plain(2000), {"other"}, 99);
  standings.record(plain(4000), {"one", 8}, 90);
  EXPECT_EQ(standings.rules(), (std::vector{rule(0, 2828, "one"), rule(2829, 5656, "one", 8)}));
}

TEST(Standings, OneLuckyOrUnluckyTimingInThreeDecidesNothing) {
  Standings standings;
  for (const double time : {100, 300, 101}) standings.record(plain(1000), {"steady"}, time);
  for (const double time : {90, 107, 106}) standings.record(plain(1000), {"lucky"}, time);
  EXPECT_EQ(standings.time(plain(1000), {"steady"}), 101);
  EXPECT_EQ(standings.rules(), std::vector{rule(0, 1414, "steady")});
}

TEST(Standings, ACloseRaceNeedsTwoNearTheLead) {
  Standings standings;
  standings.record(plain(1000), {"first"}, 100);
  standings.record(plain(1000), {"far"}, 120);
  EXPECT_FALSE(standings.is_in_close_race(plain(1000), {"first"}));
  standings.record(plain(1000), {"near"}, 108);
  for (const Candidate& candidate : standings.candidates())
    EXPECT_EQ(standings.is_in_close_race(plain(1000), candidate), candidate.algorithm != "far") << candidate.algorithm;
  EXPECT_EQ(standings.candidates().size(), 3);
  EXPECT_FALSE(standings.is_in_close_race(plain(2000), {"first"}));
}

TEST(Standings, ALargeSizeDoesNotSpeakForSmallOnes) {
  Standings standings;
  standings.record(plain(1'000'000), {"large"}, 1);
  EXPECT_EQ(standings.rules(), std::vector{rule(707107, 1414213, "large")});
}

TEST(Standings, WithNothingToChooseThereIsNoRule) {
  Standings standings;
  standings.record(plain(1000), {}, 1);
  EXPECT_TRUE(standings.rules().empty());
}

}  // namespace
}  // namespace tutti::cli
