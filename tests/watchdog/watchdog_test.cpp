// The watchdog over the real control plane, with fake kernels.
#include "watchdog/watchdog.hpp"

#include <algorithm>
#include <atomic>

#include "../bootstrap/ranks.hpp"
#include "base/clock.hpp"
#include "captured_stderr.hpp"
#include "fake_log.hpp"
#include "private_network.hpp"

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

constexpr Signature kSum{.bytes = 4096, .type = Type::F32};
constexpr Signature kMax{.bytes = 4096, .type = Type::F32, .op = Op::Max};
/// Longer than the watchdog takes to find anything.
constexpr auto kQuietSpell = 1200ms;

struct Rank {
  Rank(std::unique_ptr<Control> own, const Settings& settings)
      : control(std::move(own)), log(control->size()), awaited(control->size()) {
    const Watchdog::Subject subject{"communicator \"tp\"", log.entries(), awaited.data(), [this] { stopped = true; },
                                    [this](int) { return in_flight.load(); }};
    watchdog.emplace(subject, *control, settings, fault);
  }

  /// Until `kernel` is reset, or the watchdog stops it.
  void wait_for(int peer) {
    kernel = std::jthread([this, peer](const std::stop_token& token) {
      for (; !token.stop_requested() && !stopped; std::this_thread::sleep_for(2ms))
        Watch{nullptr, awaited.data()}.report_waiting_for(peer);
    });
  }

  std::unique_ptr<Control> control;
  FakeLog log;
  std::vector<std::uint64_t> awaited;
  Fault fault;
  std::atomic<bool> stopped = false;
  std::atomic<bool> in_flight = false;
  std::optional<Watchdog> watchdog;
  std::jthread kernel;
};

class Watchdogs : public testing::Test {
 protected:
  void start(int size, const Settings& settings = loopback()) {
    for (auto& control : meet(size, 2, settings))
      ranks_.push_back(std::make_unique<Rank>(std::move(control), settings));
  }

  void record_on_all(const Signature& call) {
    for (const auto& rank : ranks_) rank->log.record(call);
  }

  void record_all_to_all(std::uint64_t bytes) {
    for (const auto& rank : ranks_)
      for (int peer = 0; rank && peer < std::ssize(ranks_); ++peer) {
        if (peer == rank->control->rank()) continue;
        rank->log.record({bytes, peer, Kind::Send});
        rank->log.record({bytes, peer, Kind::Recv});
      }
  }

  /// It stays connected but answers nothing, like a process in a debugger.
  void freeze(int rank) {
    frozen_.push_back(std::move(ranks_[rank]));
    frozen_.back()->watchdog.reset();
    frozen_.back()->control->serve(Topic::Watchdog, {});
  }

  void expect_fault_on_all(ncclResult_t code, const std::vector<std::string>& phrases) {
    int live = 0;
    for (const auto& rank : ranks_) {
      if (!rank) continue;
      ++live;
      ASSERT_TRUE(eventually([&] { return rank->stopped.load(); })) << "rank " << rank->control->rank();
      EXPECT_TRUE(is_error(rank->fault.error(), code, phrases));
    }
    EXPECT_EQ(stderr_.count("communicator \"tp\""), live);
  }

  void expect_no_fault() {
    std::this_thread::sleep_for(kQuietSpell);
    for (const auto& rank : ranks_) EXPECT_FALSE(rank && rank->fault.raised());
    EXPECT_EQ(stderr_.text(), "");
  }

  CapturedStderr stderr_;
  std::vector<std::unique_ptr<Rank>> ranks_;
  std::vector<std::unique_ptr<Rank>> frozen_;
};

TEST_F(Watchdogs, ShowBothCallsOfAMismatchThatHasCompleted) {
  start(4);
  for (int call = 0; call < 5000; ++call)
    for (int rank = 0; rank < 4; ++rank) ranks_[rank]->log.record(call == 1041 && rank == 2 ? kMax : kSum);
  expect_fault_on_all(ncclInvalidUsage, {"communicator \"tp\" call #1042: ", "rank 2 (",
                                         "AllReduce(1024 x float32, sum)", "AllReduce(1024 x float32, max)"});
}

TEST_F(Watchdogs, CompareTheLastCallsOfARankThatLeavesAtOnce) {
  start(3);
  for (int rank = 0; rank < 3; ++rank) ranks_[rank]->log.record(rank == 2 ? kMax : kSum);
  ranks_[1]->watchdog.reset();
  expect_fault_on_all(ncclInvalidUsage, {"call #1: ", "rank 2 ("});
}

TEST_F(Watchdogs, CompareAcrossRanksThatAreLateFrozenOrGone) {
  start(8);
  freeze(1);
  ranks_[2].reset();
  freeze(6);
  ranks_[0]->log.record(kSum);
  ranks_[4]->log.record(kMax);
  ranks_[5]->log.record(kMax);
  expect_fault_on_all(ncclInvalidUsage, {"call #1: rank 0 ("});
}

TEST_F(Watchdogs, CompareAReceiveWithASendMadeLongBefore) {
  start(3);
  ranks_[0]->log.record({16, 1, Kind::Send});
  ranks_[0]->log.record({16, 2, Kind::Send});
  ranks_[0]->log.record({32, 2, Kind::Send});
  ranks_[1]->log.record({16, 0, Kind::Recv, Type::F32});
  ranks_[2]->log.record({16, 0, Kind::Recv});
  expect_no_fault();
  ranks_[2]->log.record({24, 0, Kind::Recv});
  expect_fault_on_all(ncclInvalidUsage, {"call #2", "Send(32 x uint8, to rank 2)", "Recv(24 x uint8, from rank 0)"});
}

TEST_F(Watchdogs, RaiseNoAlarmWhenKernelsLapTheLogAndStillFindALaterMismatch) {
  start(3);
  on_threads(3, [&](int rank) {
    for (std::uint64_t call = 0; call < 10 * CallLog::kEntries; ++call) {
      ranks_[rank]->log.record({.bytes = call % 1001});
      if (call % 3 == 0) ranks_[rank]->log.record({call % 77, (rank + 1) % 3, Kind::Send});
      if (call % 3 == 1) ranks_[rank]->log.record({(call - 1) % 77, (rank + 2) % 3, Kind::Recv});
      if (call % (20000 << rank) == 0) std::this_thread::sleep_for(20ms);
    }
  });
  expect_no_fault();
  for (int rank = 0; rank < 3; ++rank) ranks_[rank]->log.record(rank == 1 ? kMax : kSum);
  expect_fault_on_all(ncclInvalidUsage, {text("call #{}: ", 10 * CallLog::kEntries + 1)});
}

TEST_F(Watchdogs, ReportWindowsThatAKernelFoundToDisagree) {
  start(2);
  record_on_all(kSum);
  Watch{nullptr, ranks_[0]->awaited.data()}.report_disagreement_with(1);
  expect_fault_on_all(ncclInvalidUsage, {"rank 1 (", "other windows or offsets"});
}

TEST_F(Watchdogs, NameADepartedPeerToAllThoughItWasTheRootAndARelayIsFrozen) {
  start(30);
  record_on_all(kSum);
  ranks_[0].reset();
  freeze(5);
  ranks_[29]->wait_for(0);
  expect_fault_on_all(ncclRemoteError,
                      {text("rank 0 ({}, pid {}) has exited", ranks_[1]->control->identity(0).host_name, getpid()),
                       "awaited by rank 29 (", "call #1, AllReduce"});
}

TEST_F(Watchdogs, LetAPeerLeaveWhileItsLastBytesAreInFlight) {
  start(2);
  record_on_all(kSum);
  ranks_[1].reset();
  ranks_[0]->in_flight = true;
  ranks_[0]->wait_for(1);
  expect_no_fault();
  ranks_[0]->kernel = {};
  ranks_[0]->in_flight = false;
  expect_no_fault();
}

TEST_F(Watchdogs, NeverTakeAFrozenPeerForDead) {
  Settings settings = loopback();
  settings.heartbeat_seconds = 0.2;
  start(2, settings);
  freeze(1);
  ranks_[0]->wait_for(1);
  expect_no_fault();
}

TEST_F(Watchdogs, BearAShortOutageButNotAHostThatStaysSilent) {
  const PrivateNetwork network;
  if (!network.works()) GTEST_SKIP() << "may not create a network namespace";
  Settings settings = loopback();
  settings.heartbeat_seconds = 3;
  start(2, settings);
  ASSERT_TRUE(network.set_link(false));
  ranks_[0]->wait_for(1);
  std::this_thread::sleep_for(kQuietSpell);
  ASSERT_TRUE(network.set_link(true));
  std::this_thread::sleep_for(2 * kQuietSpell);
  for (const auto& rank : ranks_) EXPECT_FALSE(rank->fault.raised());
  EXPECT_EQ(stderr_.count("broke and has been restored"), stderr_.count("\n"));

  freeze(1);
  ASSERT_TRUE(network.set_link(false));
  expect_fault_on_all(ncclRemoteError, {"rank 1 (", "the link is down"});
}

TEST_F(Watchdogs, KeepAnAbortQuietUntilAPeerWaitsForThatRank) {
  start(2);
  ranks_[1]->watchdog->expect_stop();
  ranks_[1]->fault.raise({ncclInvalidUsage, "aborted"});
  EXPECT_TRUE(eventually([&] { return ranks_[1]->stopped.load(); }));
  frozen_.push_back(std::move(ranks_[1]));
  expect_no_fault();
  ranks_[0]->wait_for(1);
  expect_fault_on_all(ncclRemoteError, {"rank 1 (", "aborted or revoked"});
}

TEST_F(Watchdogs, SpreadAFaultThatAnotherLayerRaisedEvenIfTheRankAbortsAtOnce) {
  start(3);
  ranks_[2]->fault.raise({ncclSystemError, "the link is down"});
  ranks_[2]->watchdog->expect_stop();
  ranks_[2].reset();
  for (const int rank : {0, 1}) {
    ASSERT_TRUE(eventually([&] { return ranks_[rank]->stopped.load(); }));
    EXPECT_TRUE(is_error(ranks_[rank]->fault.error(), ncclRemoteError, {"rank 2 (", "failed: the link is down"}));
  }
  EXPECT_EQ(stderr_.count("the link is down"), 3);
}

TEST_F(Watchdogs, WarnOnceOfAStallWithEachRanksLastCall) {
  Settings settings = loopback();
  settings.stall_seconds = 0.6;
  start(5, settings);
  record_on_all(kSum);
  freeze(4);
  for (const int rank : {1, 2, 3}) {
    ranks_[rank]->log.record(kMax);
    ranks_[rank]->wait_for(rank - 1);
  }
  ASSERT_TRUE(eventually([&] { return stderr_.count("stalled") > 0; }));
  std::this_thread::sleep_for(kQuietSpell);
  EXPECT_EQ(stderr_.count("stalled"), 1);
  EXPECT_TRUE(
      mentions(stderr_.text(), {"Missing: rank 0 (", ") and rank 4,", "rank 0: call #1, AllReduce(1024 x float32, sum)",
                                "ranks 1-3: call #2, AllReduce(1024 x float32, max)", "rank 4: no answer"}));
  EXPECT_FALSE(ranks_[1]->fault.raised());
}

TEST_F(Watchdogs, TurnAStallIntoAnErrorAtTheTimeout) {
  Settings settings = loopback();
  settings.timeout_seconds = 0.5;
  start(3, settings);
  ranks_[1]->log.record({8, 2, Kind::Recv});
  ranks_[1]->wait_for(2);
  expect_fault_on_all(ncclRemoteError, {"TUTTI_TIMEOUT_SECONDS", "Missing: rank 2 (", "ranks 0, 2: no call yet"});
}

TEST_F(Watchdogs, OpenNoConnectionOnceWarmAndStillCompareEveryPair) {
  constexpr int kRanks = kSanitized ? 20 : 48;
  const std::size_t before = open_sockets().size();
  start(kRanks);
  std::set<std::string> sockets;
  std::uint64_t step = 0;
  Clock::time_point last_opened;
  ASSERT_TRUE(eventually([&] {
    record_all_to_all(++step);
    std::this_thread::sleep_for(100ms);
    const std::set<std::string> earlier = std::exchange(sockets, open_sockets());
    if (!std::ranges::includes(earlier, sockets)) last_opened = Clock::now();
    return Clock::now() > last_opened + 1500ms;
  }));
  // Both ends of two lines to each of at most 12 neighbours, and of the tree's, with listeners and a few to spare.
  EXPECT_LE(sockets.size() - before, kRanks * 60);

  ranks_[3]->log.record({16, 14, Kind::Send});
  ranks_[14]->log.record({24, 3, Kind::Recv});
  expect_fault_on_all(ncclInvalidUsage, {"Send(16 x uint8, to rank 14)", "Recv(24 x uint8, from rank 3)"});
}

TEST_F(Watchdogs, CompareAPairWhoseRoutesLeadThroughRanksThatAreGone) {
  start(20);
  for (int rank = 4; rank < 14; ++rank) ranks_[rank].reset();
  ranks_[3]->log.record({16, 14, Kind::Send});
  ranks_[14]->log.record({24, 3, Kind::Recv});
  expect_fault_on_all(ncclInvalidUsage, {"Send(16 x uint8, to rank 14)"});
}

TEST_F(Watchdogs, LetARootRunFarAheadAndLeaveAndAReceiverNeverCall) {
  start(4);
  const auto broadcast_on = [&](int rank) {
    for (std::uint64_t call = 0; call < 3000; ++call) ranks_[rank]->log.record({call % 7 + 1, 0, Kind::Broadcast});
  };
  broadcast_on(0);
  ranks_[3].reset();
  expect_no_fault();
  broadcast_on(2);
  ranks_[0].reset();
  broadcast_on(1);
  expect_no_fault();
}

TEST_F(Watchdogs, CompareALateReceiverWithARootThatHasRunAhead) {
  start(4);
  for (std::uint64_t call = 0; call < 500; ++call) ranks_[0]->log.record({call + 1, 0, Kind::Broadcast});
  expect_no_fault();
  ranks_[3]->log.record({1, 0, Kind::Broadcast});
  ranks_[3]->log.record({7, 0, Kind::Broadcast});
  expect_fault_on_all(ncclInvalidUsage, {"call #2: rank 0 (", "rank 3 ("});
}

TEST_F(Watchdogs, DoNotCallMissingARankThatHasGivenAndLeft) {
  Settings settings = loopback();
  settings.timeout_seconds = 0.5;
  start(4, settings);
  for (const int rank : {0, 1, 3}) ranks_[rank]->log.record({8, 0, Kind::Reduce});
  ranks_[1].reset();
  ranks_[0]->wait_for(2);
  expect_fault_on_all(ncclRemoteError, {"Missing: rank 2 (", "), awaited for"});
}

TEST_F(Watchdogs, CallOnlyTheRootMissingFromABroadcast) {
  Settings settings = loopback();
  settings.timeout_seconds = 0.5;
  start(3, settings);
  ranks_[0]->log.record({8, 2, Kind::Broadcast});
  ranks_[0]->wait_for(2);
  expect_fault_on_all(ncclRemoteError, {"Missing: rank 2 ("});
}

TEST_F(Watchdogs, BlameTheCauseAndNotARankThatCalledOffAHostCallAndLeft) {
  start(3);
  constexpr HostCallId kCall{1, 1};
  ranks_[1]->watchdog->cancel_host_call(kCall, {ncclRemoteError, "the cause"});
  ranks_[1].reset();
  Fault child;
  const Watchdog::HostCallScope scope(*ranks_[2]->watchdog,
                                      {"a split", kCall, {1, 2}, &child, HostCall::Stage::Rendezvous});
  ASSERT_TRUE(eventually([&] { return child.raised(); }));
  EXPECT_STREQ(child.error().what(), "the cause");
  EXPECT_FALSE(ranks_[2]->fault.raised());
}

TEST_F(Watchdogs, FindOneOddRankAmongMany) {
  start(kManyRanks);
  for (int rank = 0; rank < kManyRanks; ++rank) ranks_[rank]->log.record(rank == 70 ? kMax : kSum);
  expect_fault_on_all(ncclInvalidUsage, {"rank 70 ("});
}

}  // namespace
}  // namespace tutti::test
