#include "transport/bootstrap/address.hpp"

#include "ranks.hpp"

namespace tutti::test {
namespace {

Interface make(const char* name, const char* ip) { return {name, resolve_comm_id({.comm_id = text("{}:1", ip)})}; }

const std::vector<Interface>& interfaces() {
  static const std::vector<Interface> all{make("lo", "127.0.0.1"),   make("docker0", "192.0.2.9"),
                                          make("eth1", "[fe80::1]"), make("eth1", "[2001:db8::1]"),
                                          make("eth1", "192.0.2.1"), make("eth10", "192.0.2.10")};
  return all;
}

std::string selected(const Settings& settings, const std::vector<Interface>& all = interfaces()) {
  std::string names;
  for (const Interface& each : select_interfaces(all, settings)) names += each.name + ' ';
  return names;
}

TEST(Interfaces, NamesArePrefixesUnlessMarked) {
  EXPECT_EQ(selected({.socket_ifname = "eth1"}), "eth1 eth10 ");
  EXPECT_EQ(selected({.socket_ifname = "=eth1"}), "eth1 ");
  EXPECT_EQ(selected({.socket_ifname = "lo,=x,eth10"}), "lo eth10 ");
  EXPECT_EQ(selected({.socket_ifname = "^eth1,docker"}), "lo ");
  EXPECT_EQ(selected({.socket_ifname = "^=eth1,lo"}), "eth10 docker0 ");
}

TEST(Interfaces, BridgesAndLoopbackAreALastResort) {
  EXPECT_EQ(selected({}), "eth1 eth10 ");
  EXPECT_EQ(selected({}, {interfaces()[0], interfaces()[1]}), "docker0 ");
  EXPECT_EQ(selected({}, {interfaces()[0]}), "lo ");
}

TEST(Interfaces, TheFamilyPicksAnAddressThatOtherHostsCanReach) {
  EXPECT_EQ(describe(select_interfaces(interfaces(), {})[0].address), "192.0.2.1:1");
  EXPECT_EQ(describe(select_interfaces(interfaces(), {.socket_family = AddressFamily::Ipv6})[0].address),
            "[2001:db8::1]:1");
}

TEST(Interfaces, ANameThatMatchesNothingListsWhatThereIs) {
  EXPECT_TRUE(fails([] { selected({.socket_ifname = "ib\n"}); }, ncclInvalidArgument,
                    {R"(NCCL_SOCKET_IFNAME="ib\n")", "lo (127.0.0.1", "eth10 (192.0.2.10"}));
}

TEST(CommId, NeedsAHostAndAPort) {
  for (const char* value : {"127.0.0.1", "127.0.0.1:", "127.0.0.1:0", "127.0.0.1:65536", "127.0.0.1:80x"})
    EXPECT_TRUE(
        fails([&] { resolve_comm_id({.comm_id = value}); }, ncclInvalidArgument, {"NCCL_COMM_ID", "host:port"}));
}

}  // namespace
}  // namespace tutti::test
