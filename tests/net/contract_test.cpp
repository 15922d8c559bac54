// What every transport promises. The Verbs instances need the Soft-RoCE guest.
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <random>
#include <thread>

#include "expectations.hpp"
#include "peer.hpp"
#include "transport/net/proxy.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

struct Wiring {
  const char* name;
  const char* net;                        // NCCL_NET.
  std::array<const char*, 2> adapters{};  // Each rank's NCCL_IB_HCA, for verbs.
  std::optional<AddressFamily> family;
  int parallel = 1;  // TCP streams, or queue pairs for each rail.
};

void PrintTo(const Wiring& wiring, std::ostream* out) { *out << wiring.name; }

class Contract : public testing::TestWithParam<Wiring> {
 protected:
  static Peer::Plan plan(int rank) {
    const char* const adapters = GetParam().adapters[rank];
    Peer::Plan plan{adapters != nullptr ? verbs_settings(adapters) : tcp_settings()};
    plan.settings.net = GetParam().net;
    plan.settings.socket_family = GetParam().family;
    plan.settings.sockets_per_thread = plan.settings.ib_queue_pairs = GetParam().parallel;
    if (plan.settings.net == "Plugin") plan.settings.net_plugin = "v12";
    return plan;
  }

  void SetUp() override {
    if (GetParam().family == AddressFamily::Ipv6 && !loopback_has_ipv6()) GTEST_SKIP() << "loopback has no IPv6";
    peers_ = start_peers({plan(0), plan(1)});
    route_ = sender().route_to(1);
  }

  Peer& sender() { return *peers_[0]; }
  Peer& receiver() { return *peers_[1]; }

  /// Longer than a link takes to find out whether its end was a fault.
  static void let_faults_surface() { std::this_thread::sleep_for(700ms); }

  Peers peers_;
  RouteId route_ = 0;
};

TEST_P(Contract, ASignalArrivesAfterItsDataAtEverySize) {
  std::uint64_t round = 0;
  for (const std::size_t bytes : {1, 8, 4095, 32728, 32769, 65536, 200'001, 1 << 20, 3 << 20})
    ASSERT_TRUE(transfer(sender(), route_, receiver(), bytes, ++round)) << bytes << " bytes";
  EXPECT_EQ(receiver().inbox()[3 << 20], std::byte{0});
}

TEST_P(Contract, ASignalAloneCoversTheEarlierPuts) {
  constexpr std::size_t kPiece = 50'000;
  fill(sender().outbox() + 3, 9 * kPiece, 1);
  for (std::size_t at = 0; at < 9 * kPiece; at += kPiece)
    sender().push({.route = route_, .source = 3 + at, .target = 5 + at, .bytes = kPiece});
  sender().push({.route = route_, .signal = 8, .value = std::uint64_t{1} << 40});
  ASSERT_TRUE(receiver().await(1, std::uint64_t{1} << 40));
  EXPECT_TRUE(holds(receiver().inbox() + 5, 9 * kPiece, 1));
  EXPECT_EQ(receiver().semaphore(0), 0);
}

TEST_P(Contract, SemaphoresOnlyRiseThoughPushesOutrunEveryQueue) {
  constexpr std::uint64_t kLast = 3 * ProxyQueue::kSlots;
  std::thread pusher([&] {
    for (std::uint64_t value = 1; value <= kLast; ++value)
      sender().push({.route = route_, .bytes = value % 3 * 8, .signal = 0, .value = value});
  });
  std::uint64_t highest = 0;
  bool fell = false;
  EXPECT_TRUE(eventually([&] {
    const std::uint64_t now = receiver().semaphore(0);
    fell |= now < std::exchange(highest, now);
    return now == kLast;
  }));
  pusher.join();
  EXPECT_FALSE(fell);
}

TEST_P(Contract, ChannelsStreamAtOncePacedByCredits) {
  constexpr int kChannels = 8;
  constexpr std::uint64_t kRounds = 12;
  constexpr std::size_t kSlice = 96 << 10;
  const RouteId back = receiver().route_to(0);
  in_threads(2 * kChannels, [&](int thread) {
    const std::size_t channel = thread / 2;
    const std::size_t at = channel * kSlice;
    std::mt19937 random(channel);
    for (std::uint64_t round = 1; round <= kRounds; ++round) {
      const std::size_t bytes = 1 + random() % kSlice;
      if (thread % 2 == 0) {
        fill(sender().outbox() + at, bytes, round + channel);
        const auto ticket = sender().push({route_, at, at, bytes, channel * 8, round});
        ASSERT_TRUE(sender().await(channel, round) && sender().flush(ticket));
      } else {
        ASSERT_TRUE(receiver().await(channel, round));
        EXPECT_TRUE(holds(receiver().inbox() + at, bytes, round + channel));
        receiver().push({.route = back, .signal = channel * 8, .value = round});
      }
    }
  });
}

TEST_P(Contract, TheSourceMayBeOverwrittenOnceFlushed) {
  constexpr std::size_t kBytes = 4 << 20;
  fill(sender().outbox(), kBytes, 1);
  ASSERT_TRUE(sender().flush(sender().push({.route = route_, .bytes = kBytes, .signal = 0, .value = 1})));
  std::memset(sender().outbox(), 0, kBytes);
  ASSERT_TRUE(receiver().await(0, 1));
  EXPECT_TRUE(holds(receiver().inbox(), kBytes, 1));
}

TEST_P(Contract, ACreditToAPeerThatHasLeftIsNoError) {
  ASSERT_TRUE(transfer(sender(), route_, receiver(), 8, 1));
  sender().close_network();  // Its control plane still answers.
  const RouteId never_connected = receiver().route_to(0);
  EXPECT_TRUE(receiver().flush(receiver().push({.route = never_connected, .signal = 0, .value = 1})));
  let_faults_surface();
  EXPECT_EQ(fault_of(receiver()), "");
}

TEST_P(Contract, AConnectedPeerMayLeaveWithRequestsUnderWay) {
  ASSERT_TRUE(transfer(sender(), route_, receiver(), 8, 1));
  ProxyQueue::Ticket last = 0;
  for (std::uint64_t value = 2; value < 40; ++value) {
    if (value == 20) receiver().leave();
    last = sender().push({.route = route_, .bytes = 1 << 20, .signal = 0, .value = value});
  }
  EXPECT_TRUE(sender().flush(last));
  let_faults_surface();
  EXPECT_EQ(fault_of(sender()), "");
}

TEST_P(Contract, APeerThatLeftMayDeliverUntilAllThatItSentHasLanded) {
  EXPECT_FALSE(sender().network().may_deliver(1));
  ASSERT_TRUE(transfer(sender(), route_, receiver(), 8, 1));
  EXPECT_TRUE(receiver().network().may_deliver(0));
  ASSERT_TRUE(sender().flush(sender().push({.route = route_, .bytes = 4 << 20, .signal = 0, .value = 2})));
  sender().leave();
  ASSERT_TRUE(eventually([&] { return !receiver().network().may_deliver(0); }));
  EXPECT_EQ(receiver().semaphore(0), 2);
}

TEST_P(Contract, APeerThatShutDownDeliversWhatWasFlushedAndThenNothing) {
  ASSERT_TRUE(transfer(sender(), route_, receiver(), 8, 1));
  fill(sender().outbox(), 4 << 20, 2);
  ASSERT_TRUE(sender().flush(sender().push({.route = route_, .bytes = 4 << 20, .signal = 0, .value = 2})));
  sender().network().shut_down();
  sender().push({.route = route_, .signal = 0, .value = 3});
  ASSERT_TRUE(eventually([&] { return !receiver().network().may_deliver(0); }));
  EXPECT_TRUE(holds(receiver().inbox(), 4 << 20, 2));
  EXPECT_TRUE(receiver().flush(receiver().push({.route = receiver().route_to(0), .signal = 0, .value = 1})));
  let_faults_surface();
  EXPECT_EQ(receiver().semaphore(0), 2);
  EXPECT_EQ(fault_of(sender()) + fault_of(receiver()), "");
}

TEST_P(Contract, APeerThatShutDownMakesNoNewConnection) {
  receiver().network().shut_down();
  receiver().route_to(0);
  let_faults_surface();
  EXPECT_FALSE(sender().network().may_deliver(1));
}

TEST_P(Contract, APutPastTheTargetIsAnErrorAndWritesNothing) {
  constexpr std::size_t kEnd = 4 << 20;
  fill(sender().outbox(), 16, 1);
  sender().push({.route = route_, .target = kEnd - 8, .bytes = 16, .signal = 0, .value = 1});
  ASSERT_TRUE(eventually([&] { return sender().fault().raised() || receiver().fault().raised(); }));
  expect_mentions(fault_of(sender()) + fault_of(receiver()), {"16 bytes at offset 4194296 lie outside"});
  EXPECT_EQ(receiver().semaphore(0), 0);
  EXPECT_FALSE(holds(receiver().inbox() + kEnd - 8, 8, 1));
}

TEST_P(Contract, APutFromPastTheSourceIsAnError) {
  EXPECT_FALSE(sender().flush(sender().push({.route = route_, .source = 4 << 20, .bytes = 1})));
  expect_mentions(fault_of(sender()), {"lie outside"});
}

TEST_P(Contract, FlushedDataArrivesThoughItsProcessExitsAtOnce) {
  std::array<int, 2> pipe_ends{};
  ASSERT_EQ(pipe(pipe_ends.data()), 0);
  const Descriptor from_child(pipe_ends[0]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, pipe_ends[1], STDOUT_FILENO);
  const std::array<const char*, 4> arguments{TUTTI_LEAVER, GetParam().net, GetParam().adapters[1], nullptr};
  pid_t child = 0;
  ASSERT_EQ(posix_spawn(&child, arguments[0], &actions, nullptr, const_cast<char**>(arguments.data()), environ), 0);
  posix_spawn_file_actions_destroy(&actions);
  close(pipe_ends[1]);
  ncclUniqueId id;
  ASSERT_EQ(read(from_child.get(), &id, sizeof id), sizeof id);

  Peer self(id, 0, 2, plan(0));
  ASSERT_TRUE(self.await(0, 1));
  const RouteId back = self.route_to(1);
  ASSERT_TRUE(self.flush(self.push({.route = back, .signal = 0, .value = 1})));
  int status = -1;
  {
    const auto nothing_is_received = Proxy::shared()->lock();
    kill(child, SIGUSR1);
    waitpid(child, &status, 0);
  }
  EXPECT_EQ(status, 0);
  ASSERT_TRUE(self.await(0, 2));
  EXPECT_TRUE(holds(self.inbox(), 256 << 10, 2));
  EXPECT_TRUE(self.flush(self.push({.route = back, .signal = 0, .value = 2})));
}

INSTANTIATE_TEST_SUITE_P(Tcp, Contract,
                         testing::Values(Wiring{"Ipv4", "Socket", {}, AddressFamily::Ipv4},
                                         Wiring{"Ipv6", "Socket", {}, AddressFamily::Ipv6},
                                         Wiring{"ThreeStreams", "Socket", {}, {}, 3}),
                         testing::PrintToStringParamName());

INSTANTIATE_TEST_SUITE_P(Plugin, Contract, testing::Values(Wiring{"Test", "Plugin"}),
                         testing::PrintToStringParamName());

INSTANTIATE_TEST_SUITE_P(Verbs, Contract,
                         testing::Values(Wiring{"OneRail", "IB", {"rxe0", "rxe1"}},
                                         Wiring{"TwoRails", "IB", {"rxe0,rxe1", "rxe2,rxe3"}},
                                         Wiring{"TwoRailsOfTwoPairs", "IB", {"rxe0,rxe1", "rxe2,rxe3"}, {}, 2}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tutti
