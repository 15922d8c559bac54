#include "transport/net/verbs/factory.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "transport/bootstrap/wire.hpp"
#include "transport/net/verbs/verbs_transport.hpp"

namespace tutti {
namespace {

/// Ranks of one host that have the same nearest adapters divide them.
std::vector<Adapter> own_share(std::span<const Adapter> nearest, const Control& control,
                               std::span<const Bytes> offers) {
  const int me = control.rank();
  std::size_t position = 0;
  std::size_t sharers = 0;
  for (int rank = 0; rank < control.size(); ++rank) {
    if (rank == me) position = sharers;
    if (control.identity(rank).host == control.identity(me).host && offers[rank] == offers[me]) ++sharers;
  }
  return share_of(nearest, position, sharers);
}

TransportOffer offer(Device& device, const Settings& settings) {
  const PciLocation gpu = device.info().pci_name[0] == '\0' ? PciLocation{} : locate_pci(device.info().sysfs_path());
  const AdapterSurvey found = find_adapters(settings);
  log::info("RDMA adapters: {}", describe(found));
  const std::vector<Adapter> nearest = nearest_adapters(found.adapters, gpu);
  if (nearest.empty()) return {.found = describe(found)};
  const auto open = [&device, gpu, nearest, found](const NetContext& context, std::span<const Bytes> offers) {
    const std::vector<Adapter> adapters = own_share(nearest, context.control, offers);
    const bool try_gpudirect = may_use_gpudirect(device.info(), gpu, adapters, context.settings);
    return make_verbs_transport(context, device, {adapters, spare_for(adapters, found.adapters, gpu), try_gpudirect});
  };
  return {.open = open, .for_peers = encode_verbs_offer(nearest)};
}

std::string conflict(std::span<const Bytes> offers, const TransportFactory::DescribeRank& describe_rank) {
  const auto first_on = [&](LinkLayer link_layer) {
    const auto link_layer_of = [](const Bytes& offer) { return Reader(offer).plain<LinkLayer>(); };
    return static_cast<int>(std::ranges::find(offers, link_layer, link_layer_of) - offers.begin());
  };
  const int infiniband = first_on(LinkLayer::InfiniBand);
  const int roce = first_on(LinkLayer::Roce);
  if (std::max(infiniband, roce) == std::ssize(offers)) return {};
  return text("{} is on InfiniBand but {} is on RoCE", describe_rank(infiniband), describe_rank(roce));
}

TransportSurvey survey(const Settings& settings) {
  const AdapterSurvey found = find_adapters(settings);
  TransportSurvey result{.usable = false,
                         .summary = describe(found),
                         .fix = "Check the ports with ibv_devinfo, and NCCL_IB_HCA",
                         .locks_memory = true};
  for (const Adapter& adapter : found.adapters) {
    const bool usable = adapter.problem.empty();
    const char* const link_layer = adapter.link_layer == LinkLayer::InfiniBand ? "InfiniBand" : "RoCE";
    result.adapters.push_back({label(adapter), usable ? link_layer : adapter.problem, usable});
    result.usable |= usable;
  }
  return result;
}

}  // namespace

Bytes encode_verbs_offer(const std::vector<Adapter>& nearest) {
  return Writer().plain(nearest.front().link_layer).plain(fingerprint(describe(AdapterSurvey{nearest}))).take();
}

constinit const TransportFactory kVerbsFactory{
    .name = "verbs",
    .title = "verbs",
    .net_name = "IB",
    .hardware = "RDMA adapter",
    .api_value = tuttiTransportVerbs,
    // The link's rate is the published one of a 400 Gb/s adapter. The times are estimates.
    .costs = {.launch = 2,
              .crossing = 8,
              .semaphore = 8,
              .link_rate = 46'000,
              .block_rate = 60'000,
              .memory_rate = 3'000'000,
              .message = 1},
    .offer = offer,
    .conflict = conflict,
    .survey = survey,
};

}  // namespace tutti
