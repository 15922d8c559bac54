#include <gtest/gtest.h>
#include <malloc.h>

#include "../bootstrap/expectations.hpp"
#include "fake_log.hpp"
#include "watchdog/flight_recorder.hpp"

namespace tutti::test {
namespace {

Signature varied(std::uint64_t number) { return {.bytes = 4 * (number % 7), .type = Type::F32}; }

History history_of(std::uint64_t begin, std::uint64_t end, std::uint64_t odd_one = UINT64_MAX) {
  History history;
  for (std::uint64_t number = begin; number < end; ++number)
    history.add({static_cast<std::uint32_t>(number % History::kPeriod), varied(number + (number == odd_one ? 1 : 0))});
  return history;
}

bool agree(const Signature& mine, const Signature& theirs) {
  History left;
  History right;
  left.add({0, mine});
  right.add({0, theirs});
  const HistorySummary summary = right.summarize(left.range(), true);
  EXPECT_EQ(left.may_agree(summary), !left.first_difference(summary));
  return left.may_agree(summary);
}

TEST(History, CopiesAgreeByBytesAndReductionsByEverything) {
  EXPECT_TRUE(agree({8, 0, Kind::AllGather, Type::F64, Op::Sum}, {8, 0, Kind::AllGather, Type::I8, Op::Max}));
  EXPECT_TRUE(agree({8, 1, Kind::Recv, Type::F64}, {8, 0, Kind::Send, Type::I8}));
  EXPECT_FALSE(agree({8, 1, Kind::Recv}, {9, 0, Kind::Send}));
  EXPECT_FALSE(agree({8, 0, Kind::Broadcast}, {8, 1, Kind::Broadcast}));
  EXPECT_FALSE(agree({8, 0, Kind::AllGather}, {8, 0, Kind::AllToAll}));
  EXPECT_FALSE(agree({8, 0, Kind::AllReduce, Type::I32}, {8, 0, Kind::AllReduce, Type::F32}));
  EXPECT_FALSE(agree({.op = Op::Sum}, {.op = Op::Max}));
  EXPECT_FALSE(agree({.direct = true}, {.direct = false}));
}

TEST(History, TheDigestDoesNotDependOnHowCallsFormRuns) {
  History one_run;
  History many_runs;
  for (std::uint32_t number = 0; number < 10; ++number) {
    one_run.add({number, {8, 0, Kind::AllGather, Type::U8}});
    many_runs.add({number, {8, 0, Kind::AllGather, number % 2 == 0 ? Type::U8 : Type::F32}});
  }
  EXPECT_EQ(one_run.summarize({3, 9}, false).digest, many_runs.summarize({3, 9}, false).digest);
  EXPECT_NE(one_run.summarize({3, 9}, false).digest, many_runs.summarize({3, 8}, false).digest);
}

TEST(History, RanksWhoseNumbersAreAPeriodApartStillCompareTheRightCalls) {
  const History crossed = history_of(History::kPeriod - 50, History::kPeriod + 50);
  const History restarted = history_of(History::kPeriod + 10, History::kPeriod + 60);
  const History wrong = history_of(History::kPeriod + 10, History::kPeriod + 60, History::kPeriod + 20);
  ASSERT_EQ(restarted.range(), (CallRange{10, 60}));

  EXPECT_EQ(restarted.summarize(crossed.range(), false).range,
            (CallRange{History::kPeriod + 10, History::kPeriod + 50}));
  EXPECT_TRUE(crossed.may_agree(restarted.summarize(crossed.range(), false)));
  EXPECT_TRUE(restarted.may_agree(crossed.summarize(restarted.range(), false)));
  EXPECT_FALSE(crossed.may_agree(wrong.summarize(crossed.range(), false)));
  EXPECT_EQ(wrong.first_difference(crossed.summarize(wrong.range(), true)).value_or(Difference{}).number, 20);
}

TEST(History, CallsForgottenSinceTheQuestionRaiseNoAlarm) {
  History mine = history_of(0, 100);
  const HistorySummary summary = history_of(0, 100).summarize(mine.range(), false);
  mine.forget_older_half();
  EXPECT_TRUE(mine.may_agree(summary));
}

TEST(History, KeepsEverySignatureThatARunStillNeeds) {
  // Sizes come and go, and each recurs both soon and after many others.
  const auto size_of_call = [](std::uint64_t number) { return number / 20 + number * number % 97; };
  History history;
  for (std::uint32_t number = 0; number < 20'000; ++number) {
    history.add({number, {.bytes = size_of_call(number)}});
    if (number % 333 != 0) continue;
    history.forget_older_half();
    const HistorySummary summary = history.summarize(history.range(), true);
    ASSERT_EQ(summary.runs.size(), history.run_count());
    for (const tutti::Run& run : summary.runs) ASSERT_EQ(run.signature.bytes, size_of_call(run.first));
  }
}

TEST(History, KeepsOnlyAPeriodOfLikeCalls) {
  History history = history_of(0, 3);
  for (std::uint64_t number = 3; number < History::kPeriod + 10; ++number)
    history.add({static_cast<std::uint32_t>(number % History::kPeriod), {.bytes = 1}});
  EXPECT_EQ(history.range(), (CallRange{10, History::kPeriod + 10}));
  EXPECT_EQ(history.run_count(), 1);
}

TEST(FlightRecorder, ResumesAtTheRightNumberAfterKernelsLapTheLog) {
  FakeLog log(2);
  FlightRecorder recorder(log.entries());
  std::uint64_t made = 0;
  for (const std::uint64_t burst :
       {std::uint64_t{10}, 3 * CallLog::kEntries + 17, CallLog::kEntries, std::uint64_t{1}}) {
    for (const std::uint64_t end = made + burst; made < end; ++made) log.record(varied(made));
    recorder.read_log();
    const CallRange known = recorder.collectives().range();
    ASSERT_EQ(known.end, made);
    EXPECT_EQ(recorder.collectives().summarize(known, false).digest,
              history_of(known.begin, made).summarize(known, false).digest);
  }
}

TEST(FlightRecorder, HoldsBoundedMemoryAndLessOnceCallsAreOld) {
  FakeLog log(2);
  FlightRecorder recorder(log.entries());
  for (std::uint64_t made = 0; made < 3 * FlightRecorder::kMaxRuns; ++made) {
    log.record(varied(made));
    recorder.read_log();
    ASSERT_LE(recorder.collectives().run_count(), FlightRecorder::kMaxRuns);
  }
  recorder.prune(Clock::now());
  EXPECT_GE(recorder.collectives().run_count(), FlightRecorder::kMaxRuns / 2);
  recorder.prune(Clock::now() + std::chrono::seconds(10));
  EXPECT_EQ(recorder.collectives().run_count(), 1024);
}

TEST(FlightRecorder, TakesLittleOverEightBytesForEachCallOfALoop) {
  if (kSanitized) GTEST_SKIP() << "sanitizers have a heap of their own";
  FakeLog log(2);
  FlightRecorder recorder(log.entries());
  const std::size_t before = mallinfo2().uordblks;
  for (std::uint64_t made = 0; made < FlightRecorder::kMaxRuns; ++made) {
    log.record({.bytes = made % 64});
    recorder.read_log();
  }
  ASSERT_EQ(recorder.collectives().run_count(), FlightRecorder::kMaxRuns);
  EXPECT_LE(mallinfo2().uordblks - before, 9 * FlightRecorder::kMaxRuns);
}

}  // namespace
}  // namespace tutti::test
