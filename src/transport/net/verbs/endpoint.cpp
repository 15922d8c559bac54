#include "transport/net/verbs/endpoint.hpp"

#include <algorithm>

namespace tutti {

ibv_ah_attr path_to(const Endpoint& remote, const Adapter& adapter, const ibv_port_attr& port,
                    const Settings& settings) {
  ibv_ah_attr path{};
  path.port_num = static_cast<std::uint8_t>(adapter.port);
  path.sl = static_cast<std::uint8_t>(settings.ib_service_level);
  if (adapter.link_layer == LinkLayer::InfiniBand) {
    const Gid far{.bytes = remote.gid};
    const bool is_routed = far.subnet() != adapter.gid.subnet();
    path.dlid = is_routed && far.floating_lid() != 0 ? far.floating_lid() : remote.lid;
    // Virtual functions may need the global header within a subnet too.
    if (!is_routed && (port.flags & IBV_QPF_GRH_REQUIRED) == 0) return path;
  }
  path.is_global = 1;
  std::ranges::copy(remote.gid, path.grh.dgid.raw);
  path.grh.sgid_index = static_cast<std::uint8_t>(adapter.gid.index);
  path.grh.hop_limit = 255;
  path.grh.traffic_class = static_cast<std::uint8_t>(settings.ib_traffic_class.value_or(0));
  return path;
}

}  // namespace tutti
