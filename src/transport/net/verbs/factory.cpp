#include "transport/net/verbs/factory.hpp"

#include <unistd.h>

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

/// Slingshot's adapters are not verbs devices at all.
std::string find_wasted(const AdapterSurvey& found, const Settings& settings) {
  if (!settings.ib_disable && access("/dev/cxi0", F_OK) == 0) return "cxi0 (it needs a network plugin)";
  return describe_wasted(found);
}

void warn_if_staged(const Transport& transport, const DeviceInfo& device, const std::string& obstacle,
                    const Settings& settings) {
  if (device.backend != Backend::Cuda || transport.payload_place() == Place::Device ||
      settings.gdr_level == PciDistance::Same)
    return;
  log::alert_once(text(
      "{} goes through host memory, which is slower than GPUDirect, because {}. NCCL_NET_GDR_LEVEL=LOC silences this",
      transport.describe(), obstacle.empty() ? "that failed its self-test; NCCL_DEBUG=WARN shows how" : obstacle));
}

TransportOffer offer(Device& device, const Settings& settings) {
  const PciLocation gpu = device.info().pci_name[0] == '\0' ? PciLocation{} : locate_pci(device.info().sysfs_path());
  const AdapterSurvey found = find_adapters(settings);
  log::info("RDMA adapters: {}", describe(found));
  const std::vector<Adapter> nearest = nearest_adapters(found.adapters, gpu);
  if (nearest.empty()) return {.found = describe(found), .wasted = find_wasted(found, settings)};
  const auto open = [&device, gpu, nearest, found](const NetContext& context, std::span<const Bytes> offers) {
    const std::vector<Adapter> adapters = own_share(nearest, context.control, offers);
    const std::string obstacle = obstacle_to_gpudirect(device.info(), gpu, adapters, context.settings);
    auto transport =
        make_verbs_transport(context, device, {adapters, spare_for(adapters, found.adapters, gpu), obstacle.empty()});
    if (context.control.rank() == 0) warn_if_staged(*transport, device.info(), obstacle, context.settings);
    return transport;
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
