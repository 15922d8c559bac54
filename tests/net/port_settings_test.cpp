// The choice of a port's address and partition. The SoftRoce tests run in the guest of softroce-run.
#include <endian.h>

#include "base/settings_table.hpp"
#include "expectations.hpp"
#include "fake_verbs.hpp"
#include "transport/net/verbs/discovery.hpp"

namespace tutti {
namespace {

int gid_for(std::string_view file) {
  const auto ipv4 = [](std::uint8_t last) {
    return std::array<std::uint8_t, 16>{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, last};
  };
  const std::vector<Gid> table{{0, {0xfe, 0x80}, false}, {1, {0xfe, 0x80}, true}, {2, ipv4(1), false},
                               {3, ipv4(1), true},       {4, ipv4(129), false},   {5, ipv4(129), true},
                               {6, {0xfd, 1}, true},     {7, {0xfd, 2}, true}};
  Variables variables = parse_conf_file(file, "test.conf");
  const Settings settings = parse_settings(variables);
  return choose_gid(preferred_gids(table, settings), LinkLayer::Roce, settings).value().index;
}

TEST(Ports, HaveTheRateOfTheirLanes) {
  EXPECT_EQ(megabits_of({.active_width = 2, .active_speed = 128}), 400'000);
  EXPECT_EQ(megabits_of({.active_width = 16, .active_speed = 64}), 100'000);
  EXPECT_EQ(megabits_of({.active_width = 1, .active_speed = 32}), 25'000);
}

TEST(SoftRoceRegistration, AsksForRelaxedOrderingForRegionsAloneUnlessThatIsTurnedOff) {
  static const auto real = verbs().reg_mr_iova2;
  static std::atomic<int> relaxed = 0;
  const_cast<VerbsLibrary&>(verbs()).reg_mr_iova2 = [](ibv_pd* domain, void* at, std::size_t bytes, std::uint64_t iova,
                                                       unsigned access) {
    ibv_mr* const key = real(domain, at, bytes, iova, access);
    relaxed += key != nullptr && (access & IBV_ACCESS_RELAXED_ORDERING) != 0 ? 1 : 0;
    return key;
  };
  Peer::Plan strict{verbs_settings("rxe1")};
  strict.settings.ib_relaxed_ordering = false;
  const Peers peers = start_peers({{verbs_settings("rxe0")}, strict});
  const_cast<VerbsLibrary&>(verbs()).reg_mr_iova2 = real;
  EXPECT_EQ(relaxed, 3) << "rank 0's outbox, inbox and semaphores";
  EXPECT_TRUE(transfer(*peers[1], peers[1]->route_to(0), *peers[0], 100'000, 1));
}

TEST(Gids, FamilyRangeAndVersionNarrowTheChoice) {
  EXPECT_EQ(gid_for(""), 3);
  EXPECT_EQ(gid_for("NCCL_IB_ROCE_VERSION_NUM=1"), 2);
  EXPECT_EQ(gid_for("NCCL_IB_ADDR_RANGE=192.0.2.128/25"), 5);
  EXPECT_EQ(gid_for("NCCL_IB_ADDR_RANGE=192.0.2.128/25\nNCCL_IB_ROCE_VERSION_NUM=1"), 4);
  EXPECT_EQ(gid_for("NCCL_IB_ADDR_FAMILY=AF_INET6"), 6);
  EXPECT_EQ(gid_for("NCCL_IB_ADDR_FAMILY=AF_INET6\nNCCL_IB_ADDR_RANGE=fd02::/16"), 7);
}

TEST(Gids, AWishThatCannotBeMetIsPassedOverAndAnIndexWins) {
  EXPECT_EQ(gid_for("NCCL_IB_ADDR_RANGE=198.51.100.0/24"), 3);
  EXPECT_EQ(gid_for("NCCL_IB_ADDR_RANGE=fd02::/16"), 3);
  EXPECT_EQ(gid_for("NCCL_IB_ADDR_FAMILY=AF_INET6\nNCCL_IB_GID_INDEX=2"), 2);
}

TEST(Gids, InfiniBandTakesTheOneWithAFloatingLidIfThereIsOne) {
  std::vector<Gid> table{{0, {0xfe, 0xc0, 0, 0, 0, 0, 0, 1}}, {1, {0xfe, 0xc0, 0, 0, 0, 0, 0, 1}}};
  EXPECT_EQ(choose_gid(table, LinkLayer::InfiniBand, {.ib_gid_index = 1}).value().index, 0);
  table[1].bytes[4] = 0x80;
  EXPECT_EQ(choose_gid(table, LinkLayer::InfiniBand, {.ib_gid_index = 0}).value().index, 1);
}

constexpr std::array<std::uint16_t, 4> kKeys{0xffff, 0x0005, 0x8005, 0x0007};
std::atomic<int> last_partition_asked = -1;

/// Ports claim those keys, and the index that each queue pair asks for is noted. The real ports have only the first.
void add_partitions(VerbsLibrary& library) {
  library.query_port = [](ibv_context* context, std::uint8_t port, ibv_port_attr* attributes) {
    const int error = FakeVerbs::real().query_port(context, port, attributes);
    attributes->pkey_tbl_len = kKeys.size();
    return error;
  };
  library.query_pkey = [](ibv_context* /*context*/, std::uint8_t /*port*/, int index, __be16* key) {
    *key = htobe16(kKeys.at(index));
    return 0;
  };
  library.modify_qp = [](ibv_qp* pair, ibv_qp_attr* attributes, int mask) {
    if ((mask & IBV_QP_PKEY_INDEX) != 0) last_partition_asked = std::exchange(attributes->pkey_index, 0);
    return FakeVerbs::real().modify_qp(pair, attributes, mask);
  };
}

Peer::Plan in_partition(int index, std::optional<int> key) {
  Peer::Plan plan{verbs_settings("rxe0")};
  plan.settings.ib_pkey_index = index;
  plan.settings.ib_pkey = key;
  return plan;
}

TEST(SoftRocePartitions, QueuePairsJoinTheOneNamedByKeyOrElseByIndex) {
  const FakeVerbs partitioned(add_partitions);
  for (const auto& [plan, index] :
       {std::pair(in_partition(1, {}), 1), std::pair(in_partition(1, 0x5), 2), std::pair(in_partition(1, 0x8007), 3)}) {
    const Peers peers = start_peers({plan, plan});
    EXPECT_TRUE(transfer(*peers[0], peers[0]->route_to(1), *peers[1], 8, 1));
    EXPECT_EQ(last_partition_asked, index);
  }
}

TEST(SoftRocePartitions, APortThatLacksItIsNotUsed) {
  for (const Peer::Plan& plan : {in_partition(999, {}), in_partition(0, 0x5)})
    expect_all_refuse({plan, plan}, {"rxe0:1 (it lacks the partition that NCCL_IB_PKEY"});
  EXPECT_EQ(start_peers({in_partition(999, 0xffff), in_partition(0, {})})[0]->network().factory().name, "verbs");
}

}  // namespace
}  // namespace tutti
