// The decisions about adapters, on made-up hosts.
#include "transport/net/adapters.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "expectations.hpp"
#include "transport/net/proxy.hpp"
#include "transport/net/verbs/factory.hpp"
#include "transport/net/verbs/rail_pairs.hpp"

namespace tutti {
namespace {

const PciLocation kGpu{{"pci0:10", "root", "up", "down0", "gpu"}, 0};
const PciLocation kSameSwitch{{"pci0:10", "root", "up", "down1", "nic"}, 0};
const PciLocation kNextSwitch{{"pci0:10", "root", "up", "down2", "up2", "down0", "nic"}, 0};
const PciLocation kSameProcessor{{"pci0:20", "root", "nic"}, 0};
const PciLocation kOtherProcessor{{"pci0:80", "root", "nic"}, 1};

Adapter adapter(const char* name, const PciLocation& location = {}, LinkLayer link_layer = LinkLayer::InfiniBand) {
  return {.name = name, .link_layer = link_layer, .location = location};
}

std::string names(const std::vector<Adapter>& adapters) {
  std::string all;
  for (const Adapter& one : adapters) all += one.name;
  return all;
}

TEST(Pci, DistancesFollowTheTree) {
  EXPECT_EQ(pci_distance(kGpu, kGpu), PciDistance::Same);
  EXPECT_EQ(pci_distance(kGpu, kSameSwitch), PciDistance::Switch);
  EXPECT_EQ(pci_distance(kGpu, kNextSwitch), PciDistance::Switches);
  EXPECT_EQ(pci_distance(kGpu, {{"pci0:10", "root2", "nic"}}), PciDistance::HostBridge);
  EXPECT_EQ(pci_distance(kGpu, kSameProcessor), PciDistance::HostBridge);
  EXPECT_EQ(pci_distance(kGpu, kOtherProcessor), PciDistance::System);
  EXPECT_EQ(pci_distance({}, {}), PciDistance::System);
}

TEST(Pci, LocationsComeFromSysfsLinks) {
  const std::filesystem::path root = text("{}tutti-sysfs-{}", testing::TempDir(), getpid());
  const auto device = root / "devices/pci0000:17/0000:17:01.0/0000:18:00.0";
  std::filesystem::create_directories(device);
  std::filesystem::create_symlink(device, root / "link");
  std::ofstream(device / "numa_node") << "1\n";
  const PciLocation found = locate_pci(root / "link");
  EXPECT_EQ(found.path, (std::vector<std::string>{"pci0000:17", "0000:17:01.0", "0000:18:00.0"}));
  EXPECT_EQ(found.numa_node, 1);
  EXPECT_TRUE(locate_pci(root / "missing").path.empty());
  std::filesystem::remove_all(root);
}

TEST(Adapters, RailsFollowPciAddressesAndCountPortsThatAreDown) {
  const auto at = [](const char* id) { return PciLocation{{"pci0", id}}; };
  std::vector<Adapter> all{adapter("a", at("0000:c0:00.0")), adapter("b", at("0000:18:00.0")),
                           adapter("c", at("0000:40:00.0")), adapter("d", at("0000:20:00.0")),
                           adapter("e", at("0000:30:00.0"), LinkLayer::Roce)};
  all[2].problem = "the port is down";
  number_rails(all, "^d");
  std::string rails;
  for (const Adapter& one : all) rails += text("{}{} ", one.name, one.rail);
  EXPECT_EQ(rails, "b0 d-1 e0 c1 a2 ");
}

TEST(Proxies, EachGpuHasItsOwn) {
  const DeviceInfo first{.uuid = {1}}, second{.uuid = {2}};
  const std::shared_ptr<Proxy> proxy = Proxy::shared(first);
  EXPECT_EQ(Proxy::shared(first), proxy);
  EXPECT_NE(Proxy::shared(second), proxy);
}

TEST(Adapters, TheFilterTakesPrefixesWholeNamesPortsAndNegation) {
  EXPECT_TRUE(hca_allows("", "mlx5_10", 1));
  EXPECT_TRUE(hca_allows("mlx4,mlx5_1", "mlx5_10", 1));
  EXPECT_TRUE(hca_allows("mlx4:1, mlx5_1:1", "mlx5_10", 1));
  EXPECT_FALSE(hca_allows("^mlx4, mlx5_1", "mlx5_10", 1));
  EXPECT_FALSE(hca_allows("=mlx5_1", "mlx5_10", 1));
  EXPECT_TRUE(hca_allows("=mlx5_0:1,mlx5_1:2", "mlx5_1", 2));
  EXPECT_FALSE(hca_allows("=mlx5_0:1,mlx5_1:2", "mlx5_1", 1));
  EXPECT_FALSE(hca_allows("^mlx5_1", "mlx5_10", 1));
  EXPECT_TRUE(hca_allows("^=mlx5_1", "mlx5_10", 1));
  EXPECT_FALSE(hca_allows("mlx4,,", "mlx5_0", 1));
}

TEST(Adapters, RoceTakesVersionTwoOverIpv4UnlessAnIndexIsSet) {
  const std::array<std::uint8_t, 16> local{0xfe, 0x80};
  const std::array<std::uint8_t, 16> ipv4{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 10};
  std::vector<Gid> table{{0, local, false}, {1, local, true}, {2, ipv4, false}, {4, {0xfd}, true}, {5, ipv4, true}};
  Settings settings;
  EXPECT_EQ(choose_gid(table, LinkLayer::Roce, settings).value().index, 5);
  table.pop_back();
  EXPECT_EQ(choose_gid(table, LinkLayer::Roce, settings).value().index, 4);
  settings.ib_gid_index = 2;
  EXPECT_EQ(choose_gid(table, LinkLayer::Roce, settings).value().index, 2);
  settings.ib_gid_index = 3;
  EXPECT_FALSE(choose_gid(table, LinkLayer::Roce, settings));
  EXPECT_EQ(choose_gid(table, LinkLayer::InfiniBand, settings).value().index, 0);
}

TEST(Adapters, AGpuTakesTheNearestThatWorkAndAllWhereSysfsIsSilent) {
  std::vector all{adapter("a", kOtherProcessor), adapter("b", kSameSwitch), adapter("c", kSameProcessor),
                  adapter("d", kSameSwitch), adapter("e", kSameSwitch, LinkLayer::Roce)};
  EXPECT_EQ(names(nearest_adapters(all, kGpu)), "bd");
  EXPECT_EQ(names(nearest_adapters(all, {})), "abcd");
  all[1].problem = all[3].problem = "the port is down";
  EXPECT_EQ(names(nearest_adapters(all, kGpu)), "c");
}

TEST(Adapters, ThePortsForStorageOrManagementLoseToTheFabricAndSlowOnesToFast) {
  std::vector all{adapter("a", kSameSwitch), adapter("b", kSameSwitch), adapter("c", kNextSwitch, LinkLayer::Roce),
                  adapter("d", kNextSwitch, LinkLayer::Roce), adapter("e", kOtherProcessor, LinkLayer::Roce)};
  all[0].megabits = all[1].megabits = 100'000;
  all[2].megabits = 25'000;
  all[3].megabits = 200'000;
  all[4].megabits = 400'000;
  EXPECT_EQ(names(nearest_adapters(all, kGpu)), "d");
  all[3].problem = all[4].problem = "the port is down";
  EXPECT_EQ(names(nearest_adapters(all, kGpu)), "ab");
}

TEST(Adapters, OnlyThoseThatNobodyMeantToLeaveIdleAreWasted) {
  AdapterSurvey survey{{adapter("a"), {.name = "b", .problem = "the port is down", .is_idle_by_choice = true}}};
  EXPECT_EQ(describe_wasted(survey), "");
  survey.adapters.push_back({.name = "efa_0", .problem = "neither InfiniBand nor RoCE"});
  EXPECT_EQ(describe_wasted(survey), "efa_0:1 (neither InfiniBand nor RoCE)");
}

TEST(Adapters, RanksWithTheSameNearestDivideThem) {
  const std::vector all{adapter("a"), adapter("b"), adapter("c"), adapter("d"), adapter("e")};
  EXPECT_EQ(names(share_of(all, 0, 1)), "abcd");
  EXPECT_EQ(names(share_of(all, 0, 2)), "ace");
  EXPECT_EQ(names(share_of(all, 1, 2)), "bd");
  EXPECT_EQ(names(share_of(all, 6, 8)), "b");
}

TEST(Adapters, GpuDirectNeedsTheDriverAndAnAdapterWithinTheLevel) {
  const auto allowed = [](bool driver, const PciLocation& where, std::optional<PciDistance> level) {
    return obstacle_to_gpudirect({.gpudirect = driver}, kGpu, std::vector{adapter("a", where)}, {.gdr_level = level})
        .empty();
  };
  EXPECT_TRUE(allowed(true, kNextSwitch, {}));
  EXPECT_FALSE(allowed(false, kNextSwitch, {}));
  EXPECT_FALSE(allowed(true, kSameProcessor, {}));
  EXPECT_TRUE(allowed(true, kSameProcessor, PciDistance::HostBridge));
  EXPECT_FALSE(allowed(true, kGpu, PciDistance::Same));
}

TEST(Adapters, AllRanksMustBeOnOneLinkLayer) {
  const auto conflict = [](const std::vector<Bytes>& offers) {
    return kVerbsFactory.conflict(offers, [](int rank) { return text("rank {}", rank); });
  };
  const Bytes roce = encode_verbs_offer({adapter("a", {}, LinkLayer::Roce)});
  const Bytes infiniband = encode_verbs_offer({adapter("a")});
  EXPECT_EQ(conflict({roce, roce}), "");
  EXPECT_EQ(conflict({infiniband, encode_verbs_offer({adapter("b")})}), "");
  EXPECT_EQ(conflict({roce, infiniband}), "rank 1 is on InfiniBand but rank 0 is on RoCE");
}

TEST(RailPairs, AreThePrimariesThatBothHaveAndElseAnyOneThatIsLeft) {
  const auto pairs = [](std::initializer_list<std::pair<int, int>> listed) {
    RailPairs set;
    for (const auto& [from, to] : listed) set.add(from, to);
    return set;
  };
  const RailStates two{2, 0b11};
  const RailStates one_and_spare{1, 0b11};
  EXPECT_EQ(choose_pairs({3, 0b111}, two, {}), pairs({{0, 0}, {1, 1}}));
  EXPECT_EQ(choose_pairs(one_and_spare, one_and_spare, {}), pairs({{0, 0}}));
  EXPECT_EQ(choose_pairs(two, {2, 0b10}, {}), pairs({{1, 1}}));
  EXPECT_EQ(choose_pairs({2, 0b01}, {2, 0b10}, {}), pairs({{0, 1}}));
  EXPECT_EQ(choose_pairs(one_and_spare, one_and_spare, pairs({{0, 0}})), pairs({{1, 1}}));
  EXPECT_EQ(choose_pairs(one_and_spare, {1, 0b1}, pairs({{0, 0}})), pairs({{1, 0}}));
  EXPECT_TRUE(choose_pairs({1, 0b1}, {1, 0b1}, pairs({{0, 0}})).empty());
  EXPECT_TRUE(choose_pairs(two, {2, 0}, {}).empty());

  EXPECT_EQ(merit_of(pairs({{0, 0}, {1, 1}}), 2), best_merit(2));
  EXPECT_GT(merit_of(pairs({{1, 1}}), 2), merit_of(pairs({{0, 1}}), 2));
  EXPECT_GT(merit_of(pairs({{1, 1}}), 1), merit_of({}, 1));
}

TEST(Spare, IsTheNextUsableAdapterOfTheSameKindForARankThatHasOnlyOne) {
  const std::vector<Adapter> all{{.name = "a", .link_layer = LinkLayer::Roce},
                                 {.name = "b", .link_layer = LinkLayer::Roce},
                                 {.name = "c", .link_layer = LinkLayer::InfiniBand},
                                 {.name = "d", .link_layer = LinkLayer::Roce, .problem = "the port is down"},
                                 {.name = "e", .link_layer = LinkLayer::Roce}};
  const auto spare = [&](std::size_t first, std::size_t count) {
    return spare_for(std::span(all).subspan(first, count), all, {}).value_or(Adapter{.name = "none"}).name;
  };
  EXPECT_EQ(spare(1, 1), "e");
  EXPECT_EQ(spare(4, 1), "a");
  EXPECT_EQ(spare(2, 1), "none");
  EXPECT_EQ(spare(0, 2), "none");
}

}  // namespace
}  // namespace tutti
