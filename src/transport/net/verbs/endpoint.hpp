// How one end of a reliable connection is addressed.
#pragma once
#include <infiniband/verbs.h>

#include "transport/net/adapters.hpp"
#include "transport/net/verbs/library.hpp"

namespace tutti {

/// Trivially copyable, to be sent to the peer.
struct Endpoint {
  std::array<std::uint8_t, 16> gid{};
  std::uint32_t queue_pair = 0;
  std::uint16_t lid = 0;
  std::uint16_t mtu = 0;  ///< An ibv_mtu.
  VendorOptions ece;
};

/// The way from `adapter` to `remote`: by LID within an InfiniBand subnet, by FLID and GID between subnets, and by GID
/// on RoCE.
ibv_ah_attr path_to(const Endpoint& remote, const Adapter& adapter, const ibv_port_attr& port,
                    const Settings& settings);

}  // namespace tutti
