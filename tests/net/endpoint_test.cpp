#include "transport/net/verbs/endpoint.hpp"

#include <gtest/gtest.h>

namespace tutti {
namespace {

constexpr Endpoint kRemote{.gid = {0xfe, 0x80}, .lid = 17};

TEST(Addressing, InfiniBandGoesByLidAndAddsTheGlobalHeaderOnlyIfThePortNeedsIt) {
  const Adapter adapter{.port = 2, .link_layer = LinkLayer::InfiniBand};
  ibv_port_attr port{};
  const ibv_ah_attr path = path_to(kRemote, adapter, port, {.ib_service_level = 3});
  EXPECT_EQ(std::tuple(path.dlid, path.sl, path.port_num, path.is_global), std::tuple(17, 3, 2, 0));
  port.flags = IBV_QPF_GRH_REQUIRED;
  const ibv_ah_attr global = path_to(kRemote, adapter, port, {});
  EXPECT_EQ(std::tuple(global.dlid, global.is_global), std::tuple(17, 1));
}

TEST(Addressing, AnotherInfiniBandSubnetIsReachedByItsFloatingLidWithTheGlobalHeader) {
  const Adapter adapter{.link_layer = LinkLayer::InfiniBand, .gid = {1, {0xfe, 0xc0, 0, 0, 0x80, 0x01, 0, 1}}};
  const auto way_to = [&](const std::array<std::uint8_t, 16>& gid) {
    const ibv_ah_attr path = path_to({.gid = gid, .lid = 17}, adapter, {}, {});
    return std::tuple(path.dlid, path.is_global, path.grh.sgid_index, path.grh.dgid.raw[7], path.grh.hop_limit);
  };
  EXPECT_EQ(way_to({0xfe, 0xc0, 0, 0, 0x90, 0x02, 0, 2}), std::tuple(0x9002, 1, 1, 2, 255));
  EXPECT_EQ(way_to({0xfe, 0xc0, 0, 0, 0, 0, 0, 2}), std::tuple(17, 1, 1, 2, 255)) << "it has no FLID";
  EXPECT_EQ(way_to({0xfe, 0xc0, 0, 0, 0x80, 0x02, 0, 1}), std::tuple(17, 0, 0, 0, 0)) << "the same subnet";
}

TEST(Addressing, RoceGoesByGidWithTheTrafficClass) {
  const Adapter adapter{.link_layer = LinkLayer::Roce, .gid = {.index = 3}};
  const ibv_ah_attr path = path_to(kRemote, adapter, {}, {.ib_traffic_class = 106});
  EXPECT_EQ(std::tuple(path.is_global, path.grh.dgid.raw[1], path.grh.sgid_index, path.grh.traffic_class),
            std::tuple(1, 0x80, 3, 106));
}

}  // namespace
}  // namespace tutti
