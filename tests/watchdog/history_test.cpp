#include <gtest/gtest.h>
#include <malloc.h>

#include "../bootstrap/expectations.hpp"
#include "fake_log.hpp"
#include "watchdog/ledger.hpp"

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
  const Evidence evidence = right.show(left.range(), true);
  EXPECT_EQ(left.may_agree(evidence), !left.first_difference(evidence));
  return left.may_agree(evidence);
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
  EXPECT_EQ(one_run.show({3, 9}, false).digest, many_runs.show({3, 9}, false).digest);
  EXPECT_NE(one_run.show({3, 9}, false).digest, many_runs.show({3, 8}, false).digest);
}

TEST(History, RanksWhoseNumbersAreAPeriodApartStillCompareTheRightCalls) {
  const History crossed = history_of(History::kPeriod - 50, History::kPeriod + 50);
  const History restarted = history_of(History::kPeriod + 10, History::kPeriod + 60);
  const History wrong = history_of(History::kPeriod + 10, History::kPeriod + 60, History::kPeriod + 20);
  ASSERT_EQ(restarted.range(), (CallRange{10, 60}));

  EXPECT_EQ(restarted.show(crossed.range(), false).range, (CallRange{History::kPeriod + 10, History::kPeriod + 50}));
  EXPECT_TRUE(crossed.may_agree(restarted.show(crossed.range(), false)));
  EXPECT_TRUE(restarted.may_agree(crossed.show(restarted.range(), false)));
  EXPECT_FALSE(crossed.may_agree(wrong.show(crossed.range(), false)));
  EXPECT_EQ(wrong.first_difference(crossed.show(wrong.range(), true)).value_or(Difference{}).number, 20);
}

TEST(History, CallsForgottenSinceTheQuestionRaiseNoAlarm) {
  History mine = history_of(0, 100);
  const Evidence evidence = history_of(0, 100).show(mine.range(), false);
  mine.forget_older_half();
  EXPECT_TRUE(mine.may_agree(evidence));
}

TEST(History, KeepsEverySignatureThatARunStillNeeds) {
  // Sizes come and go, and each recurs both soon and after many others.
  const auto size_of_call = [](std::uint64_t number) { return number / 20 + number * number % 97; };
  History history;
  for (std::uint32_t number = 0; number < 20'000; ++number) {
    history.add({number, {.bytes = size_of_call(number)}});
    if (number % 333 != 0) continue;
    history.forget_older_half();
    const Evidence evidence = history.show(history.range(), true);
    ASSERT_EQ(evidence.runs.size(), history.run_count());
    for (const tutti::Run& run : evidence.runs) ASSERT_EQ(run.signature.bytes, size_of_call(run.first));
  }
}

TEST(History, KeepsOnlyAPeriodOfLikeCalls) {
  History history = history_of(0, 3);
  for (std::uint64_t number = 3; number < History::kPeriod + 10; ++number)
    history.add({static_cast<std::uint32_t>(number % History::kPeriod), {.bytes = 1}});
  EXPECT_EQ(history.range(), (CallRange{10, History::kPeriod + 10}));
  EXPECT_EQ(history.run_count(), 1);
}

TEST(Ledger, ResumesAtTheRightNumberAfterKernelsLapTheLog) {
  FakeLog log(2);
  Ledger ledger(log.entries());
  std::uint64_t made = 0;
  for (const std::uint64_t burst :
       {std::uint64_t{10}, 3 * CallLog::kEntries + 17, CallLog::kEntries, std::uint64_t{1}}) {
    for (const std::uint64_t end = made + burst; made < end; ++made) log.record(varied(made));
    ledger.catch_up();
    const CallRange known = ledger.collectives().range();
    ASSERT_EQ(known.end, made);
    EXPECT_EQ(ledger.collectives().show(known, false).digest, history_of(known.begin, made).show(known, false).digest);
  }
}

TEST(Ledger, HoldsBoundedMemoryAndLessOnceCallsAreOld) {
  FakeLog log(2);
  Ledger ledger(log.entries());
  for (std::uint64_t made = 0; made < 3 * Ledger::kMaxRuns; ++made) {
    log.record(varied(made));
    ledger.catch_up();
    ASSERT_LE(ledger.collectives().run_count(), Ledger::kMaxRuns);
  }
  ledger.tidy(Clock::now());
  EXPECT_GE(ledger.collectives().run_count(), Ledger::kMaxRuns / 2);
  ledger.tidy(Clock::now() + std::chrono::seconds(10));
  EXPECT_EQ(ledger.collectives().run_count(), 1024);
}

TEST(Ledger, TakesLittleOverEightBytesForEachCallOfALoop) {
  if (kSanitized) GTEST_SKIP() << "sanitizers have a heap of their own";
  FakeLog log(2);
  Ledger ledger(log.entries());
  const std::size_t before = mallinfo2().uordblks;
  for (std::uint64_t made = 0; made < Ledger::kMaxRuns; ++made) {
    log.record({.bytes = made % 64});
    ledger.catch_up();
  }
  ASSERT_EQ(ledger.collectives().run_count(), Ledger::kMaxRuns);
  EXPECT_LE(mallinfo2().uordblks - before, 9 * Ledger::kMaxRuns);
}

}  // namespace
}  // namespace tutti::test
