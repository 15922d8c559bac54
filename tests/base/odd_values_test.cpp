// Values of NCCL's variables that its manual does not allow, but that it runs with.
#include <random>

#include "parsing.hpp"

namespace tutti {
namespace {

Variables environment(const std::string& name, const std::string& value) {
  return {.by_name = {{name, {value, "the environment"}}}};
}

struct Odd {
  const char* name;
  const char* written;
  const char* used;  ///< Null for the default.
};

void expect_stand_ins(std::initializer_list<Odd> cases) {
  for (const auto& [name, written, used] : cases) {
    SCOPED_TRACE(text("{}={}", name, written));
    Variables variables = environment(name, written);
    EXPECT_EQ(parse_settings(variables).is_set(name), used != nullptr);
    ASSERT_EQ(variables.warnings.size(), 1);
    EXPECT_PRED_FORMAT2(testing::IsSubstring,
                        used ? text("Using {} instead", quote(used)) : "Using the default instead",
                        variables.warnings[0]);
    const Setting& setting = *find_setting(name);
    EXPECT_EQ(value_in_effect(setting, variables).value, used ? used : setting.syntax.fallback);
  }
}

TEST(OddValues, TheWarningSaysWhatIsAllowedAndWhatIsUsed) {
  Variables variables = parse_conf_file("NCCL_SOCKET_FAMILY=IPv4\nNCCL_IB_TIMEOUT=50", "f");
  const Settings settings = parse_settings(variables);
  EXPECT_EQ(std::pair(settings.socket_family.has_value(), settings.ib_timeout), std::pair(false, 0));
  EXPECT_EQ(variables.warnings,
            (std::vector<std::string>{
                R"(NCCL_SOCKET_FAMILY="IPv4", from "f" line 1, must be AF_INET or AF_INET6. )"
                "Using the default instead: IPv4 where there is any, else IPv6",
                R"(NCCL_IB_TIMEOUT="50", from "f" line 2, must be a whole number from 1 to 31, or 0 for no limit. )"
                R"(Using "0" instead)"}));
}

TEST(OddValues, NumbersAreReadAsStrtollReadsThem) {
  expect_stand_ins({{"NCCL_IB_TIMEOUT", "22s", "22"},
                    {"NCCL_IB_TIMEOUT", "22.5", "22"},
                    {"NCCL_IB_TIMEOUT", "022", "18"},
                    {"NCCL_IB_TIMEOUT", "99999999999999999999", nullptr},
                    {"NCCL_IB_TC", "0x6a;", "106"},
                    {"NCCL_IB_GID_INDEX", "auto", "0"},
                    {"NCCL_IB_GID_INDEX", "3,3", "3"},
                    {"NCCL_IB_GID_INDEX", "-1x", nullptr},
                    {"NCCL_MAX_NCHANNELS", "4x", "4"},
                    {"NCCL_P2P_DISABLE", "1;", "1"},
                    {"NCCL_SHM_DISABLE", "maybe", "0"},
                    {"NCCL_IB_DISABLE", "\"1\"", "0"}});
}

TEST(OddValues, ANumberOutOfRangeMeansWhatItDoesToNccl) {
  expect_stand_ins({{"NCCL_IB_TIMEOUT", "32", "0"},
                    {"NCCL_IB_TIMEOUT", "-1", "0"},
                    {"NCCL_IB_RETRY_CNT", "-1", "7"},
                    {"NCCL_IB_GID_INDEX", "-2", nullptr},
                    {"NCCL_IB_GID_INDEX", "256", nullptr},
                    {"NCCL_IB_TC", "362", "106"},
                    {"NCCL_IB_SL", "19", "3"},
                    {"NCCL_IB_ROCE_VERSION_NUM", "3", nullptr},
                    {"NCCL_MAX_NCHANNELS", "0", "1"},
                    {"NCCL_MAX_NCHANNELS", "-1", "1"},
                    {"NCCL_MAX_NCHANNELS", "100000", "65535"},
                    {"NCCL_MAX_CTAS", "0", nullptr},
                    {"NCCL_MAX_CTAS", "-1", nullptr},
                    {"NCCL_MAX_CTAS", "many", nullptr},
                    {"NCCL_MAX_CTAS", "100000", "65535"},
                    {"NCCL_COMM_BLOCKING", "2", nullptr},
                    {"NCCL_GRAPH_MIXING_SUPPORT", "2", nullptr},
                    {"NCCL_MEM_SYNC_DOMAIN", "-1", nullptr}});
}

TEST(OddValues, AnUnknownNameIsIgnored) {
  expect_stand_ins({{"NCCL_P2P_LEVEL", "NODE", nullptr},
                    {"NCCL_P2P_LEVEL", "-1", nullptr},
                    {"NCCL_P2P_LEVEL", "2,", "2"},
                    {"NCCL_NET_GDR_LEVEL", "FAR", nullptr},
                    {"NCCL_SOCKET_FAMILY", "4", nullptr},
                    {"NCCL_IB_ADDR_FAMILY", "IPv6", nullptr},
                    {"NCCL_IB_ADDR_RANGE", "192.0.2.0", nullptr},
                    {"NCCL_IB_ADDR_RANGE", "192.0.2.0/33", nullptr},
                    {"NCCL_DEBUG", "1", nullptr}});
}

TEST(OddValues, AddressesAndListsAreSpeltOutAsNcclReadsThem) {
  expect_stand_ins({{"NCCL_COMM_ID", "node1", "node1:65535"},
                    {"NCCL_COMM_ID", "node1:2000/", "node1:2000"},
                    {"NCCL_COMM_ID", "node1:2000:7", "node1:2000"},
                    {"NCCL_COMM_ID", "node1:2000,node2:2000", "node1:2000"},
                    {"NCCL_COMM_ID", "node1:70000", "node1:4464"},
                    {"NCCL_COMM_ID", "[::1]:2000x", "[::1]:2000"},
                    {"NCCL_SOCKET_IFNAME", "*", nullptr},
                    {"NCCL_SOCKET_IFNAME", "eth0:1", "eth0:1,eth0"},
                    {"NCCL_SOCKET_IFNAME", "^=lo:,lo:2", "^=lo:,lo:2,lo"},
                    {"NCCL_IB_HCA", ",", nullptr},
                    {"NCCL_IB_HCA", "=mlx5_0:01,mlx5_1:1;,mlx5_2:-1", "=mlx5_0:1,mlx5_1:1,mlx5_2"}});
}

TEST(OddValues, WellFormedAddressesAndListsAreLeftAlone) {
  for (const char* address : {"node1:2000", "192.0.2.1:1", "[fe80::1%eth0]:2000", "::1:2000", "tcp://node1:2000"})
    EXPECT_EQ(parse(text("NCCL_COMM_ID={}", address)).comm_id, address);
  for (const char* list : {"lo", "^=lo,docker0", "eth0, eth1", "eth0,,"})
    EXPECT_EQ(parse(text("NCCL_SOCKET_IFNAME={}", list)).socket_ifname, list);
  for (const char* list : {"mlx5", "^=mlx5_0:1,mlx5_1:2,", "mlx5_0:1 mlx5_1", "mlx5_0:1:0:1", "mlx5_0::0"})
    EXPECT_EQ(parse(text("NCCL_IB_HCA={}", list)).ib_hca, list);
}

TEST(OddValues, SpellingsThatOnlyTuttiKnowsKeepTheirMeaning) {
  const Settings settings =
      parse("NCCL_P2P_DISABLE=True\nNCCL_SHM_DISABLE=2\nNCCL_IB_TIMEOUT=018\nNCCL_SOCKET_FAMILY=af_inet6\n");
  EXPECT_TRUE(settings.p2p_disable && settings.shm_disable);
  EXPECT_EQ(settings.ib_timeout, 18);
  EXPECT_EQ(settings.socket_family, AddressFamily::Ipv6);
}

TEST(OddValues, NoneIsAnErrorAndEachWarningNamesAStandIn) {
  const std::vector<std::string> pieces{
      "0",    "1",   "7",   "9", "-",  "+",    "0x",       "4294967296", "99999999999999999999",
      "auto", "SYS", "::1", ":", ",",  ";",    "^",        "=",          "[",
      "]",    "/",   "%",   " ", "\n", "\xff", "192.0.2.1"};
  std::mt19937 random(13);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (const Setting& setting : setting_table()) {
    for (int trial = 0; trial < 100 && std::string_view(setting.name).starts_with("NCCL_"); ++trial) {
      std::string written;
      for (auto count = 1 + random() % 4; count > 0; --count) written += pieces[random() % pieces.size()];
      SCOPED_TRACE(text("{}={}", setting.name, quote(written)));
      Variables variables = environment(setting.name, written);
      ASSERT_NO_THROW(parse_settings(variables));
      for (const std::string& warning : variables.warnings)
        ASSERT_TRUE(!warning.ends_with(": ") && warning.find('\n') == std::string::npos) << warning;

      Variables mended = environment(setting.name, value_in_effect(setting, variables).value);
      parse_settings(mended);
      ASSERT_EQ(mended.warnings, std::vector<std::string>{});
    }
  }
}

}  // namespace
}  // namespace tutti
