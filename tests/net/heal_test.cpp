// TCP links that break while both ends live.
#include <poll.h>

#include "../watchdog/captured_stderr.hpp"
#include "../watchdog/private_network.hpp"
#include "cutter.hpp"
#include "stream.hpp"
#include "transport/bootstrap/socket.hpp"
#include "transport/net/inbound_links.hpp"
#include "transport/net/tcp/frame.hpp"
#include "transport/net/tcp/tcp_transport.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;
using test::CapturedStderr;
using test::Cut;

/// With different host ids their control plane is TCP too.
Peers start_hosts(double heartbeat_seconds = 30, std::size_t bytes = 4 << 20, int streams = 1) {
  std::vector<Peer::Plan> plans(2, {.bytes = bytes});
  for (Peer::Plan& plan : plans) plan.settings.heartbeat_seconds = heartbeat_seconds;
  for (Peer::Plan& plan : plans) plan.settings.sockets_per_thread = streams;
  plans[1].settings.host_id = "other";
  return start_peers(plans);
}

/// The first `ranks` ranks have links to so many others that those to each other get a keepalive only every 4 s.
Peers start_with_slow_keepalives(int ranks) {
  constexpr int kOthers = 96;
  static_assert(keepalive_seconds_of(kOthers) == 4);
  Peers peers = start_peers(std::vector<Peer::Plan>(ranks + kOthers, {.bytes = 4096}));
  for (int rank = 0; rank < ranks; ++rank)
    for (int other = ranks; other < ranks + kOthers; ++other) peers[rank]->route_to(other);
  return peers;
}

void cut_those_that_received(std::uint64_t bytes, Cut how) {
  for (const test::TcpEnd& end : test::tcp_ends())
    if (end.bytes_received() >= bytes) end.cut(how);
}

void cut_all(Cut how) {
  for (const test::TcpEnd& end : test::tcp_ends()) end.cut(how);
}

/// From the moment of a fault until the end of the test's scope. --gtest_output shows how long that was.
class Pause {
 public:
  Pause() = default;
  Pause(const Pause&) = delete;
  Pause& operator=(const Pause&) = delete;
  ~Pause() {
    const auto milliseconds = static_cast<int>((Clock::now() - start_) / 1ms);
    testing::Test::RecordProperty("pause_ms", milliseconds);
    EXPECT_LT(milliseconds, 2000);
  }

 private:
  Clock::time_point start_ = Clock::now();
};

TEST(Heal, AResetLinkCarriesOnWithOneWarningThatNamesIt) {
  const CapturedStderr printed;
  const Peers peers = start_peers({{}, {}});
  const RouteId route = peers[0]->route_to(1);
  ASSERT_TRUE(transfer(*peers[0], route, *peers[1], 8, 1));
  cut_all(Cut::Reset);
  EXPECT_TRUE(transfer(*peers[0], route, *peers[1], 3 << 20, 2));
  EXPECT_TRUE(eventually([&] { return times_healed(*peers[0]) == 1; }));
  expect_mentions(printed.text(), {"to " + peers[0]->control().describe(1), "over lo broke and has been restored"});
  EXPECT_EQ(printed.count("\n"), 1);
}

TEST(Heal, NothingIsLostOrRepeatedHoweverOftenConnectionsAreCut) {
  const CapturedStderr printed;
  const Peers peers = start_hosts();
  Stream stream(peers);
  const test::Cutter cutter(600, 1, 4ms);
  stream.run([&] { return cutter.is_done(); });
  EXPECT_TRUE(eventually([&] { return times_healed(*peers[0]) > 0 && times_healed(*peers[1]) > 0; }));
}

TEST(Heal, TheSameHoldsOfALinkWithSeveralStreams) {
  const CapturedStderr printed;
  const Peers peers = start_hosts(30, 4 << 20, 4);
  Stream stream(peers);
  const test::Cutter cutter(300, 1, 4ms);
  stream.run([&] { return cutter.is_done(); });
  EXPECT_TRUE(eventually([&] { return times_healed(*peers[0]) > 0 && times_healed(*peers[1]) > 0; }));
}

TEST(Heal, ConnectionsThatFallSilentAreReplaced) {
  const CapturedStderr printed;
  const Peers peers = start_hosts();
  Stream stream(peers);
  stream.run_once();
  cut_all(Cut::Blackhole);
  {
    const Pause pause;
    stream.run_once();
    stream.run_once();
  }
  EXPECT_TRUE(eventually([&] { return times_healed(*peers[0]) == 1; }));
}

TEST(Heal, SilentLinksThatAreUsedOneAfterAnotherShareOnePause) {
  const CapturedStderr printed;
  const Peers peers = start_with_slow_keepalives(3);
  const std::array routes{peers[0]->route_to(1), peers[1]->route_to(2), peers[2]->route_to(0)};
  const auto pass_around = [&](std::uint64_t round) {
    for (std::size_t rank = 0; rank < routes.size(); ++rank)
      ASSERT_TRUE(transfer(*peers[rank], routes[rank], *peers[(rank + 1) % routes.size()], 1000, round));
  };
  pass_around(1);
  cut_all(Cut::Blackhole);
  const Pause pause;
  pass_around(2);
}

TEST(Heal, ASilentLinkCostsNoSoundOneItsConnection) {
  const CapturedStderr printed;
  const Peers peers = start_with_slow_keepalives(2);
  const RouteId silent = peers[0]->route_to(1);
  ASSERT_TRUE(transfer(*peers[0], silent, *peers[1], 4096, 1));
  cut_those_that_received(4096, Cut::Blackhole);
  ASSERT_TRUE(transfer(*peers[0], silent, *peers[1], 8, 2));
  std::this_thread::sleep_for(400ms);
  EXPECT_EQ(printed.count("broke and has been restored"), 1) << printed.text();
}

TEST(Heal, FlushedDataThatTheReceiverLostUnreadIsSentAgainUnasked) {
  const CapturedStderr printed;
  const Peers peers = start_peers({{}, {}});
  const RouteId route = peers[0]->route_to(1);
  ASSERT_TRUE(transfer(*peers[0], route, *peers[1], 8, 1));
  cut_all(Cut::Blackhole);
  fill(peers[0]->outbox(), 1000, 2);
  ASSERT_TRUE(peers[0]->flush(peers[0]->push({.route = route, .bytes = 1000, .signal = 0, .value = 2})));
  std::memset(peers[0]->outbox(), 0, 1000);
  peers[0]->network().await_delivery();
  peers[0]->leave();
  EXPECT_EQ(peers[1]->semaphore(0), 2);
  EXPECT_TRUE(holds(peers[1]->inbox(), 1000, 2));
}

TEST(Heal, AnIdleSenderFindsThatTheFarEndHasGoneThoughItsResetWasLost) {
  const test::PrivateNetwork network;
  if (!network.works()) GTEST_SKIP() << "may not create a network namespace";
  const CapturedStderr printed;
  const Peers peers = start_with_slow_keepalives(2);
  Peer& sender = *peers[0];
  const RouteId route = sender.network().route({1, 0, 1, 2, /*source_outlasts_delivery=*/true});
  ASSERT_TRUE(transfer(sender, route, *peers[1], 4096, 1));
  std::this_thread::sleep_for(300ms);  // Until TCP has acknowledged it.
  ASSERT_TRUE(network.set_link(false));
  cut_those_that_received(4096, Cut::Reset);
  ASSERT_TRUE(network.set_link(true));
  const Pause pause;
  EXPECT_TRUE(eventually([&] { return times_healed(sender) == 1; }));
}

TEST(Heal, AOneWayStreamIsConfirmedAndKeepsBoundedCopies) {
  constexpr std::size_t kBytes = 3 * SendQueue::kMostCopiedBytes / 2;
  const Peers peers = start_hosts(30, kBytes);
  const RouteId route = peers[0]->route_to(1);
  fill(peers[0]->outbox() + kBytes - 1000, 1000, 1);
  ASSERT_TRUE(peers[0]->flush(peers[0]->push({.route = route, .bytes = kBytes, .signal = 0, .value = 1})));
  ASSERT_TRUE(peers[1]->await(0, 1));
  EXPECT_TRUE(holds(peers[1]->inbox() + kBytes - 1000, 1000, 1));
}

TEST(Heal, AnOutagePastTheHeartbeatIsAnErrorOnlyWhileAFlushWaits) {
  const test::PrivateNetwork network;
  if (!network.works()) GTEST_SKIP() << "may not create a network namespace";
  const CapturedStderr printed;
  const Peers peers = start_hosts(1, 32 << 20);
  Stream stream(peers);
  stream.run_once();
  ASSERT_TRUE(network.set_link(false));
  std::this_thread::sleep_for(4s);
  ASSERT_TRUE(network.set_link(true));
  stream.run_once();
  stream.await_credits();  // Or rank 1 could have something unsent too.

  ASSERT_TRUE(network.set_link(false));
  peers[0]->push({.route = peers[0]->route_to(1), .bytes = 32 << 20});
  expect_remote_fault(*peers[0], {"to " + peers[0]->control().describe(1), "over lo is broken"});
  EXPECT_EQ(fault_of(*peers[1]), "");
}

TEST(Heal, ALinkThatNeverGetsAnOpThroughIsAnErrorThoughThePeerAnswers) {
  const CapturedStderr printed;
  Peer::Plan plan;
  plan.settings.heartbeat_seconds = 1;
  const Peers peers = start_peers({plan, plan});
  const RouteId route = peers[0]->route_to(1);
  ASSERT_TRUE(transfer(*peers[0], route, *peers[1], 8, 1));
  for (int number = 0; number < 1024; ++number) {
    int listens = 0;
    socklen_t size = sizeof listens;
    SystemAddress address;
    const bool is_port = getsockopt(number, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) == 0 && listens != 0 &&
                         getsockname(number, address.get(), &address.size) == 0 && address.storage.ss_family != AF_UNIX;
    if (is_port) test::TcpEnd(number).cut(Cut::Blackhole);
  }
  cut_all(Cut::Reset);
  peers[0]->push({.route = route, .signal = 0, .value = 2});
  expect_remote_fault(*peers[0], {"to " + peers[0]->control().describe(1), "over lo is broken"});
}

/// One rank's receiving side, with the test as the sender.
class Fence : public testing::Test {
 protected:
  ~Fence() override {
    const auto lock = proxy_->lock();
    links_.reset();
  }

  Descriptor connect(std::uint64_t epoch, std::uint64_t first) {
    Descriptor socket = connect_to(listener_.address, 10, fault_);
    wait_for(listener_.socket, POLLIN, 10, fault_);
    const auto lock = proxy_->lock();
    links_->accept({.epoch = epoch, .first = first}, accept_from(listener_.socket));
    return socket;
  }

  static void signal(const Descriptor& socket, std::uint64_t value) {
    const Frame frame{.signal = 0, .value = value};
    send_some(socket, &frame, sizeof frame);
  }

  LinkReport report(std::uint64_t epoch) {
    const auto lock = proxy_->lock();
    return links_->report(0, epoch);
  }

  bool is_dropped(const Descriptor& socket) { return wait_for(socket, POLLIN, 10, fault_); }

  Settings settings_ = tcp_settings();
  Fault fault_;
  Control control_{{}, settings_, fault_};
  Listener listener_ = listen_on(choose_interface(settings_).address);
  std::shared_ptr<Proxy> proxy_ = Proxy::shared();
  std::uint64_t semaphore_ = 0;
  Regions regions_;
  RegionId region_ = regions_.add(std::as_writable_bytes(std::span(&semaphore_, 1)));
  std::vector<NetworkInfo> infos_;
  std::string interface_ = "lo";
  NetContext context_{control_, settings_, fault_, *proxy_, regions_, infos_, interface_};
  Transports transports_{make_tcp_transport(context_)};
  std::optional<InboundLinks> links_{transports_};
};

TEST_F(Fence, LeavesAStaleConnectionUnableToWrite) {
  const Descriptor old = connect(0, 0);
  signal(old, 1);
  ASSERT_TRUE(eventually([&] { return report(0).applied == 1; }));
  EXPECT_EQ(report(2).applied, 1);
  EXPECT_TRUE(is_dropped(old));
  for (const auto& [epoch, first] : {std::pair{0, 1}, {1, 1}, {3, 1}, {2, 0}}) {
    const Descriptor stale = connect(epoch, first);
    signal(stale, 99);
    EXPECT_TRUE(is_dropped(stale)) << epoch;
  }

  const Descriptor fresh = connect(2, 1);
  EXPECT_TRUE(is_dropped(connect(2, 1))) << "a second of the same epoch";
  EXPECT_EQ(load_acquire(&semaphore_), 1);
  signal(fresh, 2);
  EXPECT_TRUE(eventually([&] { return report(1).applied == 2; })) << "a late query fences nothing";
  EXPECT_EQ(load_acquire(&semaphore_), 2);
}

}  // namespace
}  // namespace tutti
