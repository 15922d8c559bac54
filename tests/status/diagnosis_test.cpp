#include <gtest/gtest.h>

#include "status/job_status.hpp"
#include "watchdog/wait_meter.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;
using FindingKind = Finding::Kind;
using Found = std::vector<std::pair<FindingKind, std::vector<int>>>;

CommunicatorStatus with_waits(const std::vector<double>& shares) {
  CommunicatorStatus communicator{.size = static_cast<int>(shares.size())};
  for (int rank = 0; rank < communicator.size; ++rank)
    communicator.ranks[rank] = {.rank = rank, .host = "node", .activity = {.wait_share = shares[rank]}};
  return communicator;
}

Found found_in(const CommunicatorStatus& communicator) {
  Found found;
  for (const Finding& finding : diagnose(communicator).findings) found.emplace_back(finding.kind, finding.ranks);
  return found;
}

/// What a meter shows after 15 s, of a rank that waits for `wait` in each `step`.
double metered(Clock::duration step, Clock::duration wait, std::uint32_t seed) {
  constexpr auto kFlagInterval = 2ms;  // As on a GPU.
  const Clock::time_point start = Clock::time_point() + 1h;
  const auto flagged_between = [&](Clock::time_point from, Clock::time_point to) {
    for (Clock::time_point at = from + (kFlagInterval - (from - start) % kFlagInterval); at <= to; at += kFlagInterval)
      if (const Clock::duration phase = (at - start) % step; phase >= kFlagInterval && phase <= wait) return true;
    return false;
  };
  WaitMeter meter(seed);
  for (Clock::time_point last = start, now = start; now < start + 15s;) {
    const std::optional<Clock::duration> pause = meter.on_poll(now, flagged_between(last, now));
    if (pause) meter.add(now, flagged_between(now, now + WaitMeter::kExposure));
    last = std::exchange(now, now + (pause ? WaitMeter::kExposure + *pause : 50ms));
  }
  return meter.share();
}

TEST(Diagnosis, ARankThatIsATenthOfAStepLateIsNamedAfterFifteenSeconds) {
  std::uint32_t seed = 1;
  for (const Clock::duration step : {40ms, 100ms, 400ms, 1000ms, 2000ms})
    for (int trial = 0; trial < 20; ++trial) {
      std::vector<double> shares(4);
      for (int rank = 0; rank < 4; ++rank) shares[rank] = metered(step, rank == 2 ? 0ms : step / 10, seed++);
      EXPECT_EQ(found_in(with_waits(shares)), (Found{{FindingKind::Late, {2}}})) << step.count() << " ns " << shares[0];
    }
}

TEST(Diagnosis, NobodyIsNamedWhenAllWaitAlikeHoweverMuch) {
  std::uint32_t seed = 1;
  for (const Clock::duration wait : {0ms, 2ms, 5ms, 10ms, 30ms, 60ms}) {
    std::vector<double> shares(200);
    for (double& share : shares) share = metered(100ms, wait, seed++);
    EXPECT_EQ(found_in(with_waits(shares)), Found{}) << wait.count();
  }
}

TEST(Diagnosis, ASlowLinkIsNamedInPlaceOfTheRankBehindItButBusyLinksAreNot) {
  CommunicatorStatus communicator = with_waits({0.3, 0, 0.3, 0.3});
  for (auto& [rank, report] : communicator.ranks) report.network.links = 1;
  communicator.ranks[3].network.notable = {{.peer = 1, .backlog_share = 0.3}};
  EXPECT_EQ(found_in(communicator), (Found{{FindingKind::SlowLink, {3, 1}}}));
  for (auto& [rank, report] : communicator.ranks) {
    report.activity.wait_share = 0.3;
    report.network.notable = {{.peer = rank ^ 2, .backlog_share = 0.3 + 0.05 * rank}};
  }
  EXPECT_EQ(found_in(communicator), Found{});
}

TEST(Diagnosis, TheStuckRankIsTheEndOfAChainOfWaitsAndACycleNamesAll) {
  CommunicatorStatus communicator = with_waits({1, 1, 0});
  communicator.ranks[0].activity = {.awaited = {1}, .waiting_seconds = 8};
  communicator.ranks[1].activity = {.awaited = {2}, .waiting_seconds = 8};
  EXPECT_EQ(found_in(communicator), (Found{{FindingKind::Stuck, {2}}}));
  communicator.ranks[2].activity = {.awaited = {0}, .waiting_seconds = 8};
  EXPECT_EQ(found_in(communicator), (Found{{FindingKind::Stuck, {0, 1, 2}}}));
}

}  // namespace
}  // namespace tutti
