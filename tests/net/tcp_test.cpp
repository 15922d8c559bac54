// The proxy and the data port, over loopback.
#include <dirent.h>
#include <poll.h>
#include <sys/socket.h>

#include <fstream>
#include <set>
#include <thread>

#include "cutter.hpp"
#include "expectations.hpp"
#include "transport/bootstrap/socket.hpp"
#include "transport/net/backoff.hpp"
#include "transport/net/data_listener.hpp"
#include "transport/net/outbound_connection.hpp"
#include "transport/net/yield_policy.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

std::set<int> numbers_in(const char* folder) {
  std::set<int> numbers;
  DIR* const listing = opendir(folder);
  while (const dirent* entry = readdir(listing))
    if (entry->d_name[0] != '.') numbers.insert(std::stoi(entry->d_name));
  closedir(listing);
  return numbers;
}

int proxy_threads() {
  return static_cast<int>(std::ranges::count_if(numbers_in("/proc/self/task"), [](int thread) {
    std::string name;
    return std::ifstream(text("/proc/self/task/{}/comm", thread)) >> name && name == "tutti-proxy";
  }));
}

TEST(Proxy, OneThreadServesAllCommunicatorsAndEndsWithTheLast) {
  Peers first = start_peers({{}, {}});
  Peers second = start_peers({{}, {}});
  EXPECT_EQ(first[0]->network().describe(), "TCP (lo)");
  EXPECT_TRUE(transfer(*first[0], first[0]->route_to(1), *first[1], 100, 1));
  EXPECT_EQ(proxy_threads(), 1);
  first.clear();
  EXPECT_TRUE(transfer(*second[1], second[1]->route_to(0), *second[0], 100, 1));
  second.clear();
  EXPECT_TRUE(eventually([] { return proxy_threads() == 0; }));
}

TEST(Proxy, SleepsWhenIdleAndStillNoticesAPushWithNoHostCall) {
  const Peers peers = start_peers({{}, {}});
  const RouteId route = peers[0]->route_to(1);
  ASSERT_TRUE(transfer(*peers[0], route, *peers[1], 8, 1));
  std::this_thread::sleep_for(300ms);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(1s);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 100);
  EXPECT_TRUE(transfer(*peers[0], route, *peers[1], 8, 2));
}

TEST(Proxy, StaysAlertThroughAnyPauseWhileAClientHasABacklog) {
  Fault fault;
  std::atomic<int> polls = 0;
  std::atomic<bool> has_backlog = true;
  const Proxy::Client client{&fault, [&] { return ++polls == 0; }, [] {}, [&] { return has_backlog.load(); }};
  Proxy proxy;
  const auto polls_late_in_a_pause = [&] {
    std::this_thread::sleep_for(300ms);
    polls = 0;
    std::this_thread::sleep_for(300ms);
    return polls.load();
  };
  {
    const auto lock = proxy.lock();
    proxy.add(client);
  }
  EXPECT_GT(polls_late_in_a_pause(), 60);
  has_backlog = false;
  EXPECT_LT(polls_late_in_a_pause(), 30);  // Each nap is 16 ms.
}

TEST(Proxy, NapsGrowWithThePauseAndStayASmallShareOfIt) {
  EXPECT_EQ(nap_after(1ms), 0ms);
  EXPECT_EQ(nap_after(16ms), 1ms);
  EXPECT_EQ(nap_after(24h), 16ms);
}

TEST(Proxy, NapsStretchToPayForDearLooksWithinTheSameShare) {
  EXPECT_EQ(nap_after(24h, -1s), 16ms);
  EXPECT_EQ(nap_after(24h, 40ms), 40ms);
  EXPECT_EQ(nap_after(24h, 1s), 100ms);
  EXPECT_EQ(nap_after(320ms, 1s), 20ms);
}

TEST(Proxy, OwesSleepForTheProcessorTimeOfItsPresentPauseOnly) {
  const Clock::time_point start;
  std::chrono::nanoseconds used = 5s;
  Backoff backoff([&] { return used; });
  EXPECT_EQ(backoff.nap(start + 1h), 16ms);
  used += 140us;
  EXPECT_EQ(backoff.nap(start + 1h + 16ms), 40ms);
  used += 10us;
  EXPECT_EQ(backoff.nap(start + 1h + 56ms), 16ms);
  used += 1h;
  backoff.note_work(start + 2h);
  EXPECT_EQ(backoff.nap(start + 2h + 1ms), 0ms);
  EXPECT_EQ(backoff.nap(start + 3h), 16ms);
}

TEST(Proxy, YieldsSeldomWhileNobodyTakesItsCore) {
  const Clock::time_point start = Clock::time_point() + 1h;
  long preemptions = 0;
  YieldPolicy yield_policy([&] { return preemptions; });
  EXPECT_EQ(yield_policy.step(start, 0us), YieldPolicy::Step::Yield);
  yield_policy.note_yield(start, start + 1us);
  EXPECT_EQ(yield_policy.step(start + 200us, 200us), YieldPolicy::Step::Spin);
  EXPECT_EQ(yield_policy.step(start + 300us, 300us), YieldPolicy::Step::Yield);
  ++preemptions;
  yield_policy.note_yield(start + 300us, start + 400us);
  EXPECT_EQ(yield_policy.step(start + 401us, 401us), YieldPolicy::Step::Yield);
}

TEST(Proxy, NapsRatherThanYieldsToAThreadThatKeepsTheCore) {
  const Clock::time_point start = Clock::time_point() + 1h;
  YieldPolicy yield_policy([] { return 1; });
  yield_policy.note_yield(start, start + 3ms);
  EXPECT_EQ(yield_policy.step(start + 4ms, 10us), YieldPolicy::Step::Spin);
  EXPECT_EQ(yield_policy.step(start + 90ms, 60us), YieldPolicy::Step::Nap);
  EXPECT_EQ(yield_policy.step(start + 110ms, 60us), YieldPolicy::Step::Yield);
}

TEST(Proxy, ServesTwoHundredAndFiftySixRanksOfOneProcess) {
  constexpr int kRanks = 256;
  const Peers peers = start_peers(std::vector<Peer::Plan>(kRanks, {.bytes = 4096}));
  for (int rank = 0; rank < kRanks; ++rank) {
    Peer& peer = *peers[rank];
    fill(peer.outbox(), 1024, rank);
    for (std::uint64_t hop = 0; hop < 3; ++hop)
      peer.push({peer.route_to((rank + (1 << 3 * hop)) % kRanks), 0, hop * 1024, 1024, hop * 8, 1});
  }
  for (int rank = 0; rank < kRanks; ++rank) {
    for (std::size_t hop = 0; hop < 3; ++hop) {
      ASSERT_TRUE(peers[rank]->await(hop, 1));
      EXPECT_TRUE(holds(peers[rank]->inbox() + hop * 1024, 1024, (rank + kRanks - (1 << 3 * hop)) % kRanks));
    }
  }
}

TEST(Proxy, HearsANewPeerWhileAnotherKeepsItBusy) {
  const Peers peers = start_peers({{}, {}, {}});
  const RouteId busy = peers[1]->route_to(0);
  const std::jthread talker([&](const std::stop_token& token) {
    for (std::uint64_t value = 1; !token.stop_requested(); ++value)
      peers[1]->flush(peers[1]->push({.route = busy, .signal = 8, .value = value}));
  });
  ASSERT_TRUE(peers[0]->await(1, 1000));
  EXPECT_TRUE(transfer(*peers[2], peers[2]->route_to(0), *peers[0], 4 << 20, 1));
}

TEST(Proxy, RefusesMorePeersThanTheSettingAllows) {
  Peer::Plan plan;
  plan.settings.max_net_peers = 1;
  const Peers peers = start_peers({plan, plan, plan});
  EXPECT_NE(peers[0]->route_to(1), peers[0]->route_to(1));
  const auto error = in_threads(1, [&](int) { peers[0]->route_to(2); }).front();
  expect_mentions(error ? error->what() : "", {"cannot reach rank 2", "TUTTI_MAX_NET_PEERS"});
}

TEST(Proxy, HostThreadsHaveAQueueWithTicketsOfItsOwn) {
  const Peers peers = start_peers({{}, {}});
  const RouteId route = peers[0]->route_to(1);
  ASSERT_TRUE(transfer(*peers[0], route, *peers[1], 8, 1));
  const std::uint64_t stop = 0;
  std::array<std::uint64_t, 2> awaited{};
  const Watch watch{&stop, awaited.data()};
  const ProxyQueue queue = peers[0]->network().host_queue();
  EXPECT_EQ(queue.push({.route = route, .signal = 8, .value = 5}, watch, 1), 1);
  ASSERT_TRUE(peers[1]->await(1, 5));
  EXPECT_TRUE(queue.flush(1, watch, 1));
}

TEST(Proxy, AnUnknownRouteIsAnError) {
  const Peers peers = start_peers({{}, {}});
  EXPECT_FALSE(peers[0]->flush(peers[0]->push({.route = 7, .signal = 0})));
  expect_mentions(fault_of(*peers[0]), {"route 7"});
}

TEST(Tcp, AProcessThatWasStoppedWhileItConnectedDoesNotBlameTheLink) {
  const Settings settings = tcp_settings();
  Fault fault;
  Control control({}, settings, fault);
  const Listener listener = listen_on(choose_interface(settings).address);
  const std::vector<NetworkInfo> infos{{.address = listener.address}};
  const std::string interface = "lo";
  const std::shared_ptr<Proxy> proxy = Proxy::shared();
  Regions regions;
  const NetContext context{control, settings, fault, *proxy, regions, infos, interface};

  const auto proxy_is_stopped = proxy->lock();
  OutboundConnection connection(context, {0, {}, [](const Breakage& why) { ADD_FAILURE() << why.cause; }}, [] {});
  ASSERT_TRUE(wait_for(connection.socket(), POLLOUT, 10, fault));
  std::this_thread::sleep_for(from_seconds(1.2 * kSilentSeconds));
  connection.tick();
  EXPECT_FALSE(connection.has_ended());
  EXPECT_FALSE(fault.raised());
}

TEST(Tcp, NcclsVariablesGiveALinkSeveralStreamsThatAllCarryData) {
  Peer::Plan plan;
  plan.settings.socket_threads = plan.settings.sockets_per_thread = 2;
  const Peers peers = start_peers({plan, {}});
  ASSERT_TRUE(transfer(*peers[0], peers[0]->route_to(1), *peers[1], 4 << 20, 1));
  const auto took_a_quarter = [](const test::TcpEnd& end) { return end.bytes_received() >= 1 << 20; };
  EXPECT_EQ(std::ranges::count_if(test::tcp_ends(), took_a_quarter), 4);
}

TEST(Tcp, APutToDeregisteredMemoryIsDropped) {
  const Peers peers = start_peers({{}, {}});
  peers[1]->deregister_inbox();
  fill(peers[0]->outbox(), 1 << 20, 1);
  peers[0]->push({.route = peers[0]->route_to(1), .bytes = 1 << 20, .signal = 0, .value = 1});
  ASSERT_TRUE(peers[1]->await(0, 1));
  EXPECT_EQ(std::count(peers[1]->inbox(), peers[1]->inbox() + (1 << 20), std::byte{0}), 1 << 20);
}

TEST(Tcp, ARankThatDemandsVerbsWithoutAnAdapterFailsAllRanksWithTheReason) {
  Peer::Plan demanding;
  demanding.settings.net = "IB";
  expect_all_refuse({{}, demanding}, {"NCCL_NET is IB", "Found: none ("});
  demanding.settings.net_from_config = true;
  expect_all_refuse({{}, demanding}, {"config.netName is IB, but no RDMA adapter is usable"});
}

class DataPort : public testing::Test {
 protected:
  DataPort() {
    Listener listener = listen_on(choose_interface(tcp_settings()).address);
    address_ = listener.address;
    const auto lock = proxy_->lock();
    data_listener_.emplace(*proxy_, std::move(listener.socket), fault_,
                           DataListener::Options{kSecret, 4, [this](const DataHello& hello, Descriptor) {
                                                   accepted_.push_back(static_cast<int>(hello.rank));
                                                 }});
  }
  ~DataPort() override {
    const auto lock = proxy_->lock();
    data_listener_.reset();
  }

  Descriptor connect_and_send(const Bytes& bytes) {
    Descriptor socket = connect_to(address_, 10, fault_);
    send_some(socket, bytes.data(), bytes.size());
    return socket;
  }

  bool is_closed_on(const Descriptor& socket) { return wait_for(socket, POLLIN, 10, fault_); }

  std::vector<int> accepted() {
    const auto lock = proxy_->lock();
    return accepted_;
  }

  static constexpr Secret kSecret{{1, 2}};

 private:
  std::shared_ptr<Proxy> proxy_ = Proxy::shared();
  Fault fault_;
  Address address_;
  std::vector<int> accepted_;
  std::optional<DataListener> data_listener_;
};

TEST_F(DataPort, TurnsAwayAWrongSecretAWrongRankAndHttp) {
  EXPECT_TRUE(is_closed_on(connect_and_send(to_bytes(DataHello{{{1, 3}}, 1}))));
  EXPECT_TRUE(is_closed_on(connect_and_send(to_bytes(DataHello{kSecret, 4}))));
  EXPECT_TRUE(is_closed_on(connect_and_send("GET / HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n")));
  EXPECT_TRUE(accepted().empty());
}

TEST_F(DataPort, ACrowdOfIdleStrangersIsBoundedAndKeepsNoRankOut) {
  std::vector<Descriptor> strangers;
  strangers.reserve(100);
  for (int i = 0; i < 100; ++i) strangers.push_back(connect_and_send(i % 2 == 0 ? "abc" : ""));
  const Descriptor rank = connect_and_send(to_bytes(DataHello{kSecret, 3}));
  EXPECT_TRUE(eventually([&] { return accepted() == std::vector{3}; }));
  EXPECT_TRUE(is_closed_on(strangers.front()));
}

TEST_F(DataPort, AcceptsAHelloThatComesInPieces) {
  const Bytes hello = to_bytes(DataHello{kSecret, 2});
  const Descriptor socket = connect_and_send(hello.substr(0, 5));
  std::this_thread::sleep_for(20ms);
  send_some(socket, hello.data() + 5, hello.size() - 5);
  EXPECT_TRUE(eventually([&] { return accepted() == std::vector{2}; }));
}

}  // namespace
}  // namespace tutti
