// From an ncclConfig_t and the variables to the settings that a communicator runs with.
#include "shim/config.hpp"

#include "base/text_file.hpp"
#include "parsing.hpp"
#include "sandbox.hpp"

namespace tutti {
namespace {

using Change = std::function<void(ncclConfig_t&)>;

Change with(int ncclConfig_t::*field, int value) {
  return [=](ncclConfig_t& config) { config.*field = value; };
}

Change with(const char* ncclConfig_t::*field, const char* value) {
  return [=](ncclConfig_t& config) { config.*field = value; };
}

Config config_of(const std::vector<Change>& changes, const Config& parent = {}) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  for (const Change& change : changes) change(config);
  return read_config(&config, parent);
}

Settings settings_of(const Change& change, std::string_view variables = "") {
  return configured(parse(variables), config_of({change}));
}

TEST(Config, TuttiMaxCtasWinsOverEveryOtherCap) {
  for (const int cap : {1, 16})
    EXPECT_EQ(settings_of(with(&ncclConfig_t::maxCTAs, 4),
                          text("TUTTI_MAX_CTAS={}\nNCCL_MAX_CTAS=2\nNCCL_MAX_NCHANNELS=3", cap))
                  .max_blocks,
              cap);
  EXPECT_EQ(settings_of(with(&ncclConfig_t::maxCTAs, 4), "TUTTI_MAX_CTAS=16").max_blocks, 16);
}

TEST(Config, MaxCtasGivesWayToItsVariableAndJoinsTheCapOnChannels) {
  const Change four = with(&ncclConfig_t::maxCTAs, 4);
  EXPECT_EQ(settings_of(four).max_blocks, 4);
  EXPECT_EQ(settings_of(four, "NCCL_MAX_CTAS=8").max_blocks, 8);
  EXPECT_EQ(settings_of(four, "NCCL_MAX_NCHANNELS=8").max_blocks, 4);
  EXPECT_EQ(settings_of(four, "NCCL_MAX_NCHANNELS=2").max_blocks, 2);
  EXPECT_EQ(settings_of(with(&ncclConfig_t::minCTAs, 100)).max_blocks, std::nullopt);
}

TEST(Config, GraphsMixOnlyInModeTwoUnlessTheVariableSaysOtherwise) {
  for (const int mode : {0, 1, 2, NCCL_CONFIG_UNDEF_INT}) {
    const Change change = with(&ncclConfig_t::graphUsageMode, mode);
    EXPECT_EQ(settings_of(change).graph_mixing, mode != 0 && mode != 1) << mode;
    EXPECT_FALSE(settings_of(change, "NCCL_GRAPH_MIXING_SUPPORT=0").graph_mixing) << mode;
    EXPECT_TRUE(settings_of(change, "NCCL_GRAPH_MIXING_SUPPORT=1").graph_mixing) << mode;
  }
}

TEST(Config, LaunchOrderIsImplicitOnRequestAndTheVariableWins) {
  const Change on = with(&ncclConfig_t::launchOrderImplicit, 1), off = with(&ncclConfig_t::launchOrderImplicit, 0);
  EXPECT_TRUE(settings_of(on).launch_order_implicit);
  EXPECT_FALSE(settings_of(off).launch_order_implicit);
  EXPECT_FALSE(settings_of(on, "NCCL_LAUNCH_ORDER_IMPLICIT=0").launch_order_implicit);
  EXPECT_TRUE(settings_of(off, "NCCL_LAUNCH_ORDER_IMPLICIT=1").launch_order_implicit);
}

TEST(Config, NetNameChoosesTheNetworkUnlessNcclNetDoes) {
  const Change socket = with(&ncclConfig_t::netName, "socket");
  EXPECT_EQ(settings_of(socket).net, "socket");
  EXPECT_EQ(settings_of(socket, "NCCL_NET_PLUGIN=ofi").net, "socket");
  EXPECT_EQ(settings_of(socket, "NCCL_NET=IB").net, "IB");
  EXPECT_EQ(settings_of(socket, "NCCL_NET=gIB").net, "gIB");
  EXPECT_EQ(settings_of(with(&ncclConfig_t::netName, "gIB")).net, "gIB");
  EXPECT_TRUE(settings_of(socket).net_from_config);
  EXPECT_FALSE(settings_of(socket, "NCCL_NET=IB").net_from_config);
}

TEST(Config, TrafficClassIsTheServiceLevelAndTheClassThatNoVariableSets) {
  const auto classes = [](int wanted, const char* variables) {
    const Settings settings = settings_of(with(&ncclConfig_t::trafficClass, wanted), variables);
    return std::pair(settings.ib_service_level, settings.ib_traffic_class.value_or(0));
  };
  EXPECT_EQ(classes(3, ""), std::pair(3, 3));
  EXPECT_EQ(classes(106, ""), std::pair(10, 106));
  EXPECT_EQ(classes(3, "NCCL_IB_SL=0"), std::pair(0, 3));
  EXPECT_EQ(classes(3, "NCCL_IB_SL=-1\nNCCL_IB_TC=41"), std::pair(3, 41));
  EXPECT_EQ(classes(-1, ""), std::pair(0, 0));
}

TEST(Config, AChildWithAConfigOfItsOwnInheritsOnlyANetworkThatIsShared) {
  std::vector changes{with(&ncclConfig_t::netName, "Socket"), with(&ncclConfig_t::trafficClass, 3),
                      with(&ncclConfig_t::maxCTAs, 4)};
  const auto summary = [](const Config& config) {
    return text("{} {} {}", config.network, config.traffic_class.value_or(0), config.max_blocks);
  };
  EXPECT_EQ(summary(read_config(nullptr, config_of(changes))), "Socket 3 4");
  EXPECT_EQ(summary(config_of({}, config_of(changes))), " 0 0");
  changes.push_back(with(&ncclConfig_t::splitShare, 1));
  EXPECT_EQ(summary(config_of({}, config_of(changes))), "Socket 3 0");
}

TEST(Config, WhatWasPaddingToAnOlderCallerIsNotRead) {
  const Change version = [](ncclConfig_t& config) { config.version = NCCL_VERSION(2, 21, 5); };
  const Config config = config_of({version, with(&ncclConfig_t::trafficClass, 3), with(&ncclConfig_t::netName, "IB")});
  EXPECT_EQ(config.traffic_class, std::nullopt);
  EXPECT_EQ(config.network, "IB");
}

using ConfigOutput = Sandbox;

TEST_F(ConfigOutput, AModeOutOfRangeIsWarnedOfOnceAndLeftAtItsDefault) {
  const auto read = [] { EXPECT_TRUE(config_of({with(&ncclConfig_t::graphUsageMode, 7)}).graph_mixing); };
  EXPECT_EQ(stderr_of(read), "tutti: config.graphUsageMode is 7; it must be from 0 to 2. Using 2 instead\n");
  EXPECT_EQ(stderr_of(read), "");
}

/// All that a config decides, for its communicator and for a child.
auto effect_of(const Change& change) {
  const Config config = config_of({change});
  const Settings settings = configured({}, config);
  return std::tuple(config.blocking, config.name, config.shares_network, settings.max_blocks, settings.graph_mixing,
                    settings.launch_order_implicit, settings.net, settings.ib_traffic_class, settings.rma_contexts,
                    settings.rma_signals, settings.copy_engines);
}

TEST(CompatibilityPage, CallsExactlyThoseFieldsIgnoredThatChangeNothing) {
#define FIELD(name, value) \
  { #name, with(&ncclConfig_t::name, value) }
  static_assert(sizeof(ncclConfig_t) == 120, "list the new fields here and on the page");
  const std::map<std::string, Change> fields{FIELD(blocking, 0),
                                             FIELD(cgaClusterSize, 2),
                                             FIELD(minCTAs, 2),
                                             FIELD(maxCTAs, 2),
                                             FIELD(netName, "IB"),
                                             FIELD(splitShare, 1),
                                             FIELD(trafficClass, 1),
                                             FIELD(commName, "x"),
                                             FIELD(collnetEnable, 1),
                                             FIELD(CTAPolicy, 2),
                                             FIELD(shrinkShare, 1),
                                             FIELD(nvlsCTAs, 2),
                                             FIELD(nChannelsPerNetPeer, 2),
                                             FIELD(nvlinkCentricSched, 1),
                                             FIELD(graphUsageMode, 1),
                                             FIELD(numRmaCtx, 2),
                                             FIELD(maxP2pPeers, 2),
                                             FIELD(graphStreamOrdering, 0),
                                             FIELD(launchOrderImplicit, 1),
                                             FIELD(numRmaSig, 2),
                                             FIELD(rmaEagerInit, 1),
                                             FIELD(hostCftMode, 1),
                                             FIELD(nvlsHostMode, 1)};
#undef FIELD
  const std::string page = read_file(TUTTI_COMPATIBILITY_PAGE, 1 << 20).value_or("");
  const std::string_view rest = std::string_view(page).substr(page.find("## Config fields"));
  std::map<std::string, bool> acts_by_page, acts;
  for (const std::string_view row : split(rest.substr(0, rest.find("\n## ")), "\n"))
    if (const auto cells = split(row, "|"); row.starts_with('|') && cells.at(1).starts_with('`'))
      for (const std::string_view name : split(cells[1], "`, ")) acts_by_page.emplace(name, cells[0] != "ignored");
  for (const auto& [name, change] : fields) acts[name] = effect_of(change) != effect_of([](ncclConfig_t&) {});
  EXPECT_EQ(acts_by_page, acts);
}

}  // namespace
}  // namespace tutti
