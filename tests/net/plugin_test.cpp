// Network plugins, through plugin/test_plugin.cpp. contract_test.cpp runs over it too.
#include <dlfcn.h>

#include "../watchdog/captured_stderr.hpp"
#include "expectations.hpp"
#include "plugin/knobs.hpp"
#include "pretend_gpu.hpp"
#include "transport/net/survey.hpp"

namespace tutti {
namespace {

using test::CapturedStderr;

Peer::Plan with_plugin(const std::string& wanted) {
  Peer::Plan plan;
  plan.settings.net_plugin = wanted;
  return plan;
}

bool send(const Peers& peers, int from, std::size_t bytes, std::uint64_t round = 1) {
  return transfer(*peers[from], peers[from]->route_to(1 - from), *peers[1 - from], bytes, round);
}

class Plugin : public testing::Test {
 protected:
  explicit Plugin(int version = 12)
      : plan_(with_plugin(text("v{}", version))),
        knobs_(*static_cast<TestPluginKnobs*>(
            dlsym(dlopen(text("libnccl-net-v{}.so", version).c_str(), RTLD_NOW), "test_plugin_knobs"))) {}

  void TearDown() override {
    knobs_.fault = TestPluginKnobs::None;
    knobs_.takes_gpu_memory = false;
    EXPECT_EQ(knobs_.open_objects, 0);
  }

  /// Returns what was printed.
  static std::string expect_tcp(const Peer::Plan& first, const Peer::Plan& second) {
    const CapturedStderr printed;
    const Peers peers = start_peers({first, second});
    for (const auto& peer : peers) EXPECT_EQ(peer->network().factory().name, "tcp");
    EXPECT_TRUE(send(peers, 0, 100'000));
    return printed.text();
  }

  Peer::Plan plan_;
  TestPluginKnobs& knobs_;
};

class PluginVersion : public Plugin, public testing::WithParamInterface<int> {
 protected:
  PluginVersion() : Plugin(GetParam()) {}
};

TEST_P(PluginVersion, CarriesDataBothWaysAndIsStartedAsOftenAsNcclWould) {
  plan_.settings.traffic_class = 5;
  const int inits = knobs_.inits;
  const long before = knobs_.bytes_sent;
  const Peers peers = start_peers({plan_, plan_});
  EXPECT_EQ(peers[0]->network().describe(), "the plugin \"Test\" on \"lo0\"");
  EXPECT_TRUE(send(peers, 0, 3 << 20));
  EXPECT_TRUE(send(peers, 1, 100));
  EXPECT_GT(knobs_.bytes_sent - before, 3 << 20);
  EXPECT_EQ(knobs_.inits.load(), GetParam() >= 11 ? inits + 2 : 1);
  EXPECT_EQ(knobs_.traffic_class, GetParam() >= 10 ? 5 : 0);
}

INSTANTIATE_TEST_SUITE_P(, PluginVersion, testing::Range(8, 13), testing::PrintToStringParamName());

TEST_F(Plugin, ASignalWaitsForPayloadsThatLandOutOfOrder) {
  constexpr std::size_t kPuts = 200, kBytes = 9000;
  const Peers peers = start_peers({plan_, plan_});
  const RouteId route = peers[0]->route_to(1);
  const int overtakes = knobs_.overtakes;
  fill(peers[0]->outbox(), kPuts * kBytes, 1);
  for (std::size_t put = 0; put < kPuts; ++put) peers[0]->push({route, put * kBytes, put * kBytes, kBytes, 0, put + 1});
  for (std::size_t put = 0; put < kPuts; ++put) {
    ASSERT_TRUE(peers[1]->await(0, put + 1));
    ASSERT_EQ(std::memcmp(peers[1]->inbox() + put * kBytes, peers[0]->outbox() + put * kBytes, kBytes), 0) << put;
  }
  EXPECT_GT(knobs_.overtakes, overtakes);
}

TEST_F(Plugin, GpuMemoryIsUsedWhereBothHaveItAndIsFlushed) {
  Peer::Plan on_gpu = plan_;
  on_gpu.device = std::make_shared<PretendGpu>(true);
  on_gpu.settings.gdr_level = PciDistance::System;
  EXPECT_EQ(start_peers({plan_, on_gpu})[1]->network().payload_place(), Place::Host);

  knobs_.takes_gpu_memory = true;
  const Peers peers = start_peers({plan_, on_gpu});
  EXPECT_EQ(peers[1]->network().payload_place(), Place::Device);
  const int flushes = knobs_.flushes;
  EXPECT_TRUE(send(peers, 0, 100));
  EXPECT_TRUE(send(peers, 0, 100'000, 2));
  EXPECT_TRUE(send(peers, 1, 100));
  EXPECT_EQ(knobs_.flushes - flushes, 2);
}

TEST_F(Plugin, IsFoundByListFileOrName) {
  for (const char* wanted : {"libnccl-net-v12.so", "absent,v7,v12"})
    EXPECT_EQ(start_peers({with_plugin(wanted), plan_})[0]->network().factory().name, "plugin") << wanted;
  plan_.settings.net = "test";
  EXPECT_EQ(start_peers({plan_, plan_})[0]->network().factory().name, "plugin");
  plan_.settings.net = "Socket";
  EXPECT_EQ(expect_tcp(plan_, plan_), "");
  plan_.settings.net = "Other";
  expect_mentions(expect_tcp(plan_, plan_), {"is named \"Test\", not \"Other\""});
}

TEST_F(Plugin, OneThatCannotBeUsedGetsAWarningAndAllFallBack) {
  expect_mentions(expect_tcp(with_plugin("absent"), with_plugin("absent")),
                  {"\"absent\" is not used, so the network is TCP (lo)", "libnccl-net-absent.so"});
  expect_mentions(expect_tcp(with_plugin("v7"), with_plugin("v7")), {"none of ncclNetPlugin_v8 to v12"});
  expect_mentions(expect_tcp(plan_, {}), {"rank 1 (", "has no usable network plugin"});
  for (const auto& [fault, cause] : {std::pair{TestPluginKnobs::Init, "init failed with error 2"},
                                     {TestPluginKnobs::NoDevice, "finds no adapter"},
                                     {TestPluginKnobs::DeviceCode, "code of its own"},
                                     {TestPluginKnobs::Corrupts, "delivered wrong bytes"},
                                     {TestPluginKnobs::Connect, "connect failed"},
                                     {TestPluginKnobs::Accept, "accept failed"},
                                     {TestPluginKnobs::Send, "isend failed"}}) {
    knobs_.fault = fault;
    expect_mentions(expect_tcp(plan_, plan_), {"\"v12\" is not used", cause});
  }
}

TEST_F(Plugin, ALinkThatItCannotConnectGoesOverTcp) {
  for (const auto fault : {TestPluginKnobs::Connect, TestPluginKnobs::Accept}) {
    knobs_.fault = TestPluginKnobs::None;
    const Peers peers = start_peers({plan_, plan_});
    knobs_.fault = fault;
    const long before = knobs_.bytes_sent;
    EXPECT_TRUE(send(peers, 0, 100'000)) << fault_of(*peers[0]);
    EXPECT_EQ(knobs_.bytes_sent, before);
  }
}

TEST_F(Plugin, AFailedSendIsAnErrorThatNamesTheLink) {
  const Peers peers = start_peers({plan_, plan_});
  ASSERT_TRUE(send(peers, 0, 100));
  knobs_.fault = TestPluginKnobs::Send;
  peers[0]->push({.route = peers[0]->route_to(1), .bytes = 100});
  expect_remote_fault(*peers[0], {"from rank 0 (", "to rank 1 (", "cannot be healed", "isend failed"});
}

TEST_F(Plugin, AFailedReceiveIsAnErrorThoughTheSenderIsDone) {
  const Peers peers = start_peers({plan_, plan_});
  ASSERT_TRUE(send(peers, 0, 100));
  knobs_.fault = TestPluginKnobs::Receive;
  ASSERT_TRUE(peers[0]->flush(peers[0]->push({.route = peers[0]->route_to(1), .bytes = 5000})));
  expect_remote_fault(*peers[1], {"from rank 0 (", "to rank 1 (", "irecv failed"});
}

TEST_F(Plugin, APutToDeregisteredMemoryIsDropped) {
  const Peers peers = start_peers({plan_, plan_});
  ASSERT_TRUE(send(peers, 0, 100'000));
  peers[1]->deregister_inbox();
  fill(peers[0]->outbox(), 3 << 20, 2);
  peers[0]->push({.route = peers[0]->route_to(1), .bytes = 3 << 20, .signal = 0, .value = 2});
  ASSERT_TRUE(peers[1]->await(0, 2));
  EXPECT_TRUE(holds(peers[1]->inbox(), 100'000, 1));
}

TEST_F(Plugin, EndingOneCommunicatorDisturbsNoOther) {
  const Peers lasting = start_peers({plan_, plan_});
  ASSERT_TRUE(send(lasting, 0, 100'000));
  {
    const Peers brief = start_peers({plan_, plan_});
    ASSERT_TRUE(send(brief, 0, 100'000));
    const RouteId route = brief[0]->route_to(1);
    for (int put = 0; put < 50; ++put) brief[0]->push({.route = route, .bytes = 4 << 20});
  }
  EXPECT_TRUE(send(lasting, 0, 100'000, 2)) << fault_of(*lasting[0]);
  EXPECT_TRUE(send(lasting, 1, 100'000));
}

TEST_F(Plugin, APeerThatLeavesDisturbsNoOtherLink) {
  const Peers peers = start_peers({plan_, plan_, plan_});
  ASSERT_TRUE(send(peers, 0, 100));
  const RouteId to_leaver = peers[0]->route_to(2);
  ASSERT_TRUE(transfer(*peers[0], to_leaver, *peers[2], 100, 1));
  peers[2]->network().shut_down();
  ProxyQueue::Ticket last = 0;
  for (int put = 0; put < 20; ++put) last = peers[0]->push({.route = to_leaver, .bytes = 4 << 20});
  EXPECT_TRUE(peers[0]->flush(last));
  EXPECT_TRUE(send(peers, 0, 100'000, 2)) << fault_of(*peers[0]);
}

TEST_F(Plugin, AnErrorThatShowsOnAnotherLinkDoesNotBreakIt) {
  const Peers peers = start_peers({plan_, plan_, plan_});
  ASSERT_TRUE(send(peers, 1, 100));
  ASSERT_TRUE(transfer(*peers[2], peers[2]->route_to(0), *peers[0], 100, 2));
  peers[2]->close_network();
  ASSERT_TRUE(eventually([&] { return !peers[0]->network().may_deliver(2); }));
  EXPECT_TRUE(send(peers, 1, 100'000, 3)) << fault_of(*peers[0]);
}

TEST_F(Plugin, TheSurveyShowsIt) {
  EXPECT_EQ(survey_network(plan_.settings).transport, "plugin");
  const NetworkSurvey missing = survey_network(with_plugin("absent").settings);
  EXPECT_EQ(missing.transport, "tcp");
  expect_mentions(missing.problems.at(0).what, {"no network plugin is usable"});
}

}  // namespace
}  // namespace tutti
