#include "transport/net/peer_info.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace tutti {
namespace {

template <class Predicate>
std::optional<int> first_rank(std::span<const NetworkInfo> infos, Predicate matches) {
  const auto found = std::find_if(infos.begin(), infos.end(), matches);
  return found == infos.end() ? std::nullopt : std::optional(static_cast<int>(found - infos.begin()));
}

}  // namespace

Agreement agree_on_network(std::span<const NetworkInfo> infos, const std::function<std::string(int)>& describe) {
  const auto demanding = [&](NetworkKind kind) {
    return first_rank(infos, [&](const NetworkInfo& info) { return info.demand == kind; });
  };
  const auto on = [&](LinkLayer link_layer) {
    return first_rank(infos, [&](const NetworkInfo& info) { return info.link_layer == link_layer; });
  };
  const auto wants_verbs = demanding(NetworkKind::Verbs);
  const auto wants_tcp = demanding(NetworkKind::Tcp);
  if (wants_verbs && wants_tcp)
    fail(ncclInvalidUsage,
         "NCCL_NET is IB on {} but Socket on {}. Give all ranks the same value, and the same config.netName",
         describe(*wants_verbs), describe(*wants_tcp));

  const auto without = on(LinkLayer::None);
  const auto infiniband = on(LinkLayer::InfiniBand);
  const auto roce = on(LinkLayer::Roce);
  if (wants_tcp || (!infiniband && !roce && !wants_verbs)) return {NetworkKind::Tcp};
  std::string obstacle;
  if (without)
    obstacle = text("{} has no usable RDMA adapter", describe(*without));
  else if (infiniband && roce)
    obstacle = text("{} is on InfiniBand but {} is on RoCE", describe(*infiniband), describe(*roce));
  else
    return {NetworkKind::Verbs};
  if (wants_verbs) fail(ncclInvalidUsage, "NCCL_NET is IB on {}, but {}", describe(*wants_verbs), obstacle);
  return {NetworkKind::Tcp, obstacle};
}

}  // namespace tutti
