#include <sys/stat.h>

#include "base/error.hpp"
#include "parsing.hpp"
#include "sandbox.hpp"

namespace tutti {
namespace {

using testing::IsSubstring;

template <class Action>
std::string complaint_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ncclInvalidArgument);
    return error.what();
  }
  return "no error";
}

std::string utf16(std::u16string_view characters, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : characters)
    for (const int shift : {0, 8}) bytes += static_cast<char>(unit >> (big_endian ? 8 - shift : shift));
  return bytes;
}

TEST(ConfFile, EveryWayOfSavingItGivesTheSameSettings) {
  const std::u16string wide = u"\uFEFFNCCL_MAX_CTAS=8\r\nNCCL_HOSTID=n\u0153ud \U0001F3BB\r\n";
  for (const std::string& file : std::vector<std::string>{
           "NCCL_MAX_CTAS=8\nNCCL_HOSTID=nœud 🎻\n",
           "NCCL_MAX_CTAS=8\r\nNCCL_HOSTID=nœud 🎻\r\n",
           "NCCL_MAX_CTAS=8\rNCCL_HOSTID=nœud 🎻",
           "\xEF\xBB\xBFNCCL_MAX_CTAS=8\nNCCL_HOSTID=nœud 🎻",
           "# Ours\n\n  # NCCL_MAX_CTAS=2\nNCCL_MAX_CTAS=8 # eight\n\t\nNCCL_HOSTID=nœud 🎻\t#\n",
           "  NCCL_MAX_CTAS\t= 8\xC2\xA0\nNCCL_HOSTID =  nœud 🎻  \n",
           "export NCCL_MAX_CTAS='8'\nexport\tNCCL_HOSTID = \"nœud 🎻\"  # quoted\n",
           std::string("NCCL_MAX_CTAS=8\nNCCL_HOSTID=nœud 🎻") + std::string(3, '\0'),
           utf16(wide, false),
           utf16(wide, true),
           utf16(wide, false) + '\n',
           utf16(u"\uFEFF# Cut: \xD83C and \xDFBB\r\n" + wide.substr(1), true),
       }) {
    const Settings settings = parse(file);
    EXPECT_EQ(settings.max_blocks, 8) << file;
    EXPECT_EQ(settings.host_id, "nœud 🎻") << file;
  }
}

TEST(ConfFile, Utf16MayGrowByHalfAsUtf8) {
  std::string expected;
  for (int count = 0; count < 200; ++count) expected += "\u97F3";
  EXPECT_EQ(parse(utf16(u"\uFEFFNCCL_HOSTID=" + std::u16string(200, u'\u97F3'), false)).host_id, expected);
}

TEST(ConfFile, ValuesKeepTheirEqualsAndHashSigns) {
  EXPECT_EQ(parse("NCCL_SOCKET_IFNAME==eth0").socket_ifname, "=eth0");
  EXPECT_EQ(parse("NCCL_HOSTID=rack#4").host_id, "rack#4");
  EXPECT_EQ(parse("NCCL_HOSTID='rack #4'").host_id, "rack #4");
}

TEST(ConfFile, ASkippedLineIsNamedWithItsTextEscaped) {
  EXPECT_EQ(warnings_for("\r\nNCCL_DEBUG\x1B INFO").at(0),
            R"(skipping "test.conf" line 2, which is not NAME=VALUE: "NCCL_DEBUG\x1b INFO")");
  EXPECT_EQ(warnings_for("NCCL_HOSTID=\"open").size(), 1);
  EXPECT_EQ(warnings_for("a\nb\nc\nd\ne\nf\ng\n").size(), 5);
}

TEST(ConfFile, TheFirstOfTwoValuesWinsWithAWarning) {
  const Variables variables = parse_conf_file("NCCL_IB_SL=1\nNCCL_IB_SL=1\nNCCL_IB_SL=2", "f");
  EXPECT_EQ(variables.by_name.at("NCCL_IB_SL").value, "1");
  EXPECT_EQ(variables.warnings,
            std::vector<std::string>{R"(skipping "f" line 3, since "f" line 1 has set NCCL_IB_SL already)"});
}

TEST(Settings, EachVariableReachesItsField) {
  const Settings settings = parse(
      "NCCL_DEBUG=info\nNCCL_DEBUG_FILE=d\nTUTTI_TRACE=t\nTUTTI_BACKEND=Host\nNCCL_COMM_BLOCKING=0\nTUTTI_ALGO=a\n"
      "TUTTI_PROFILE=p\nNCCL_P2P_DISABLE=1\nNCCL_SHM_DISABLE=true\nNCCL_COMM_ID=h:1\nNCCL_SOCKET_FAMILY=AF_INET6\n"
      "NCCL_NET=socket\nTUTTI_MAX_NET_PEERS=9\nNCCL_IB_DISABLE=2\nNCCL_IB_HCA=^mlx\nNCCL_IB_GID_INDEX=3\n"
      "NCCL_IB_TC=0x6a\nNCCL_IB_SL=5\nNCCL_IB_TIMEOUT=22\nNCCL_IB_RETRY_CNT=4\nNCCL_NET_GDR_LEVEL=PHB\n"
      "TUTTI_INIT_SECONDS=1.5\nTUTTI_HEARTBEAT_SECONDS=2\nTUTTI_STALL_SECONDS=3\nTUTTI_TIMEOUT_SECONDS=1e2");
  EXPECT_EQ(settings.debug, LogLevel::Info);
  EXPECT_EQ(settings.debug_file + settings.trace_file + settings.algorithm + settings.profile, "dtap");
  EXPECT_EQ(settings.comm_id + settings.ib_hca, "h:1^mlx");
  EXPECT_EQ(settings.backend, Backend::Host);
  EXPECT_EQ(settings.blocking, false);
  EXPECT_TRUE(settings.p2p_disable && settings.shm_disable && settings.ib_disable);
  EXPECT_EQ(settings.socket_family, AddressFamily::Ipv6);
  EXPECT_EQ(settings.net, "socket");
  EXPECT_EQ(settings.gdr_level, PciDistance::HostBridge);
  EXPECT_EQ((std::vector{settings.max_net_peers, *settings.ib_gid_index, *settings.ib_traffic_class,
                         settings.ib_service_level, settings.ib_timeout, settings.ib_retry_count}),
            (std::vector{9, 3, 106, 5, 22, 4}));
  EXPECT_EQ((std::vector{settings.init_seconds, settings.heartbeat_seconds, settings.stall_seconds,
                         *settings.timeout_seconds}),
            (std::vector{1.5, 2.0, 3.0, 100.0}));
}

TEST(Settings, LaunchAndPartitionVariablesReachTheirFields) {
  const auto fields = [](const Settings& settings) {
    return std::tuple(settings.graph_mixing, settings.launch_order_implicit, settings.remote_sync_domain,
                      settings.ib_pkey_index, settings.ib_pkey.value_or(-1));
  };
  EXPECT_EQ(fields(parse("")), std::tuple(true, false, true, 0, -1));
  EXPECT_EQ(fields(parse("NCCL_GRAPH_MIXING_SUPPORT=0\nNCCL_LAUNCH_ORDER_IMPLICIT=1\nNCCL_MEM_SYNC_DOMAIN=0\n"
                         "NCCL_IB_PKEY=2\nNCCL_IB_PKEY_VALUE=0x8005")),
            std::tuple(false, true, false, 2, 0x8005));
}

TEST(Settings, AP2pLevelIsANameOrANumberOfTheOlderScale) {
  using enum P2pLevel;
  const std::map<P2pLevel, std::vector<const char*>> spellings{
      {Local, {"LOC", "0"}},      {NvLink, {"NVL", "nvl", "NVB", "C2C"}},
      {Switch, {"PIX", "1"}},     {Switches, {"PXB", "PXN", "2"}},
      {HostBridge, {"PHB", "3"}}, {System, {"SYS", "4", "5", "99"}}};
  for (const auto& [level, names] : spellings)
    for (const char* name : names) {
      const Settings settings = parse(text("NCCL_P2P_LEVEL={}", name));
      EXPECT_EQ(settings.p2p_level, level) << name;
      EXPECT_EQ(settings.p2p_disable, level == Local) << name;
    }
  EXPECT_EQ(parse("").p2p_level, std::nullopt);
}

TEST(Settings, ValuesFromNcclJobScriptsAreAccepted) {
  EXPECT_EQ(parse("NCCL_MAX_CTAS=4\nNCCL_MAX_NCHANNELS=2").max_blocks, 4);
  EXPECT_EQ(parse("NCCL_MAX_CTAS=\nNCCL_MAX_NCHANNELS=2").max_blocks, 2);
  EXPECT_EQ(parse("NCCL_MAX_NRINGS=3\nNCCL_MAX_NCHANNELS=-2").max_blocks, 3);
  EXPECT_EQ(parse("NCCL_NET_GDR_LEVEL=NVL").gdr_level, PciDistance::Same);
  EXPECT_EQ(parse("NCCL_IB_GID_INDEX=-1").ib_gid_index, std::nullopt);
  EXPECT_EQ(parse("NCCL_IB_RETRY_CNT=13").ib_retry_count, 7);
  EXPECT_EQ(parse("NCCL_NET_GDR_LEVEL=5").gdr_level, PciDistance::System);
  EXPECT_TRUE(parse("NCCL_P2P_DISABLE=0\nNCCL_P2P_LEVEL=LOC").p2p_disable);
  EXPECT_FALSE(parse("NCCL_P2P_LEVEL=NVL").p2p_disable);
  EXPECT_EQ(parse("NCCL_NET=gIB").net, "gIB");
  EXPECT_EQ(parse("NCCL_NET_PLUGIN=none").net_plugin, "");
  EXPECT_TRUE(parse("NCCL_ALGO=;^:x\nNCCL_BUFFSIZE=lots\nNCCL_LL_BUFFSIZE=-2\nTORCH_NCCL_X=1").wide_packets);
}

TEST(Settings, ProtocolListsDecideWidePacketsAndAreNeverRejected) {
  for (const char* list : {"LL128", "ll,ll128", "^LL", "^Simple;allreduce:LL128", ";", "^"})
    EXPECT_TRUE(parse(text("NCCL_PROTO={}", list)).wide_packets) << list;
  for (const char* list : {"simple", "^LL128", "LL", "LL128;allreduce:^LL,LL128", "?:"})
    EXPECT_FALSE(parse(text("NCCL_PROTO={}", list)).wide_packets) << list;
}

TEST(Settings, ABadValueOfTuttisOwnNamesTheVariableItsOriginAndWhatIsAllowed) {
  EXPECT_EQ(complaint_of([] { parse("\nTUTTI_BACKEND=gpu"); }),
            R"(TUTTI_BACKEND="gpu", from "test.conf" line 2, must be cuda or host)");
  for (const std::string line :
       {"TUTTI_MAX_CTAS=0", "TUTTI_MAX_CTAS=4x", "TUTTI_MAX_CTAS=99999999999999999999", "TUTTI_MAX_NET_PEERS=many",
        "TUTTI_STALL_SECONDS=nan", "TUTTI_STALL_SECONDS=1,5", "TUTTI_TIMEOUT_SECONDS=-1"})
    EXPECT_PRED_FORMAT2(IsSubstring, line.substr(0, line.find('=')), complaint_of([&] { parse(line); }));
}

TEST(Settings, ABadLogLevelIsOnlyAWarning) {
  EXPECT_PRED_FORMAT2(IsSubstring, "must be NONE, VERSION, WARN, INFO or TRACE", warnings_for("NCCL_DEBUG=1").at(0));
}

TEST(Settings, AMisspeltNameGetsTheNearestRealOne) {
  for (const auto& [wrong, right] : {std::pair{"TUTTI_BAKEND", "TUTTI_BACKEND"},
                                     {"TUTTI_TIMEOUT", "TUTTI_TIMEOUT_SECONDS"},
                                     {"TUTTI_ALGORITHM", "TUTTI_ALGO"},
                                     {"TUTTI_DEBUG", "NCCL_DEBUG"},
                                     {"TUTTI_STAL_SECS", "TUTTI_STALL_SECONDS"},
                                     {"nccl_hostid", "NCCL_HOSTID"}})
    EXPECT_PRED_FORMAT2(IsSubstring, text("Did you mean {}?", right), warnings_for(text("{}=1", wrong)).at(0));
}

TEST(Settings, EveryDefaultShownIsOneThatParses) {
  EXPECT_EQ(value_in_effect(*find_setting("TUTTI_STALL_SECONDS"), {}).value, "60");
  for (const Setting& setting : setting_table()) parse(text("{}={}", setting.name, setting.syntax.fallback));
}

using Sources = Sandbox;

TEST_F(Sources, TheEnvironmentWinsOverTheHomeFile) {
  const std::string file = write(".nccl.conf", "NCCL_IB_SL=1\nNCCL_IB_TC=2\n");
  set("NCCL_IB_SL", "3");
  EXPECT_EQ(Settings::load().ib_service_level, 3);
  EXPECT_EQ(Settings::load().ib_traffic_class, 2);
  EXPECT_EQ(value_in_effect(*find_setting("NCCL_IB_SL"), read_variables()).origin, "the environment");
  EXPECT_EQ(value_in_effect(*find_setting("NCCL_IB_TC"), read_variables()).origin, quote(file) + " line 2");
}

TEST_F(Sources, ANamedFileReplacesTheHomeFile) {
  write(".nccl.conf", "NCCL_IB_TC=2\n");
  set("NCCL_CONF_FILE", write("other", "NCCL_IB_SL=4"));
  EXPECT_EQ(Settings::load().ib_service_level, 4);
  EXPECT_EQ(Settings::load().ib_traffic_class, std::nullopt);
}

TEST_F(Sources, AMissingNamedFileIsWarnedOfOnce) {
  set("NCCL_CONF_FILE", path("absent"));
  EXPECT_PRED_FORMAT2(IsSubstring, "absent\": No such file", stderr_of(Settings::load));
  EXPECT_EQ(stderr_of(Settings::load), "");
}

TEST_F(Sources, AnEndlessFileIsSkippedAndASilentPipeDoesNotBlock) {
  set("NCCL_CONF_FILE", "/dev/zero");
  EXPECT_PRED_FORMAT2(IsSubstring, "over the limit of 1048576 bytes", stderr_of(Settings::load));
  ASSERT_EQ(mkfifo(path("pipe").c_str(), 0600), 0);
  set("NCCL_CONF_FILE", path("pipe"));
  EXPECT_EQ(Settings::load().ib_service_level, 0);
}

}  // namespace
}  // namespace tutti
