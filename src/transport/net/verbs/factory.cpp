#include "transport/net/verbs/factory.hpp"

#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/log.hpp"
#include "transport/bootstrap/wire.hpp"
#include "transport/net/verbs/verbs_transport.hpp"
#include "transport/topology/topology_file.hpp"

namespace tutti {
namespace {

/// What a rank gets of its nearest adapters. See share_of.
struct AdapterShare {
  std::size_t position;
  std::size_t sharers;
};

/// By rank. Ranks of one host that have the same nearest adapters divide them.
std::vector<AdapterShare> divide_adapters(const Control& control, std::span<const Bytes> offers) {
  std::map<std::pair<std::uint64_t, std::string_view>, std::size_t> sharers;
  const auto count_of = [&](int rank) -> std::size_t& { return sharers[{control.identity(rank).host, offers[rank]}]; };
  std::vector<AdapterShare> shares(control.size());
  for (int rank = 0; rank < control.size(); ++rank) shares[rank].position = count_of(rank)++;
  for (int rank = 0; rank < control.size(); ++rank) shares[rank].sharers = count_of(rank);
  return shares;
}

std::vector<int> rails_in(const Bytes& offer) {
  Reader reader(offer);
  reader.plain<LinkLayer>();
  reader.plain<std::uint64_t>();
  const std::string_view rails = reader.rest();
  Reader::require(!rails.empty());
  return {rails.begin(), rails.end()};
}

RailChoice choose_rails(const Control& control, std::span<const Bytes> offers, const std::vector<Adapter>& nearest,
                        const AdapterSurvey& found, const PciLocation& gpu) {
  const std::vector<AdapterShare> shares = divide_adapters(control, offers);
  const AdapterShare own = shares[control.rank()];
  RailChoice choice{.primaries = share_of(nearest, own.position, own.sharers), .all = found.adapters};
  choice.spare = spare_for(choice.primaries, found.adapters, gpu);
  std::erase_if(choice.all, [&](const Adapter& adapter) {
    return !adapter.problem.empty() || adapter.link_layer != nearest[0].link_layer;
  });
  for (int rank = 0; rank < control.size(); ++rank)
    choice.rails_of.push_back(share_of(rails_in(offers[rank]), shares[rank].position, shares[rank].sharers));
  return choice;
}

/// Slingshot's adapters are not verbs devices at all.
std::string find_wasted(const AdapterSurvey& found, const Settings& settings) {
  if (!settings.ib_disable && access("/dev/cxi0", F_OK) == 0) return "cxi0 (it needs a network plugin)";
  return describe_wasted(found);
}

TransportOffer offer(Device& device, const Settings& settings) {
  AdapterSurvey found = find_adapters(settings);
  const TopologyFile file(found.adapters.empty() ? "" : settings.topology_file);
  for (Adapter& adapter : found.adapters) adapter.location = file.locate(adapter.location);
  const PciLocation gpu = file.locate(device.info());
  log::info("RDMA adapters: {}", describe(found));
  const std::vector<Adapter> nearest = nearest_adapters(found.adapters, gpu);
  if (nearest.empty()) return {.found = describe(found), .wasted = find_wasted(found, settings)};
  const auto open = [&device, gpu, nearest, found](const NetContext& context, std::span<const Bytes> offers) {
    RailChoice choice = choose_rails(context.control, offers, nearest, found, gpu);
    std::string obstacle = obstacle_to_gpudirect(device.info(), gpu, choice.primaries, context.settings);
    choice.try_gpudirect = obstacle.empty();
    auto transport = make_verbs_transport(context, device, choice);
    if (obstacle.empty() && transport->payload_place() == Place::Host)
      obstacle = "that failed its self-test; NCCL_DEBUG=WARN shows how";
    if (context.control.rank() == 0) warn_if_staged(transport->describe(), device.info(), obstacle, context.settings);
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
  Bytes rails;
  for (const Adapter& adapter : nearest) rails += static_cast<char>(adapter.rail % 128);
  const std::uint64_t names = fingerprint(describe(AdapterSurvey{nearest}));
  return Writer().plain(nearest.front().link_layer).plain(names).raw(rails).take();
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
