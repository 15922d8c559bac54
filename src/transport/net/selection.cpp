#include "transport/net/selection.hpp"

#include <algorithm>
#include <variant>

#include "base/log.hpp"
#include "transport/bootstrap/together.hpp"

namespace tutti {
namespace {

/// A rank insists on a transport.
struct Demand {
  const TransportFactory* factory;
  int rank;
  std::string_view source;
};

/// Why the ranks cannot use a transport.
struct Obstacle {
  const TransportFactory* factory;
  std::string reason;  // Empty if there is no such hardware, which deserves no warning.
  bool is_in_opening = false;
  TransportOffer own;
};

std::string_view source_of(bool from_config) { return from_config ? "config.netName" : "NCCL_NET"; }

/// That of the lowest rank that has one. Ranks that insist on different transports are an Error.
std::optional<Demand> agreed_demand(const NetContext& context) {
  const Control& control = context.control;
  std::optional<Demand> first;
  for (int rank = 0; rank < control.size(); ++rank) {
    const NetworkInfo& info = context.infos[rank];
    if (info.requested == NetworkInfo::kAnyTransport) continue;
    Reader::require(info.requested >= 0 && info.requested < std::ssize(transports()));
    const Demand demand{transports()[info.requested], rank, source_of(info.requested_by_config != 0)};
    if (!first) first = demand;
    if (demand.factory == first->factory) continue;
    const auto [one, other] =
        info.requested > context.infos[first->rank].requested ? std::pair(*first, demand) : std::pair(demand, *first);
    fail(ncclInvalidUsage,
         "{} is {} on {} but {}{} on {}. Give all ranks the same NCCL_NET, and the same config.netName", one.source,
         one.factory->net_name, control.describe(one.rank),
         other.source == one.source ? "" : text("{} is ", other.source), other.factory->net_name,
         control.describe(other.rank));
  }
  return first;
}

/// Only a rank itself knows what hardware it found, so one that insists fails here, where it can say so.
TransportOffer own_offer(const TransportFactory& factory, Device& device, const Settings& settings) {
  TransportOffer offer = factory.offer(device, settings);
  if (!offer.open && requested_transport(settings) == &factory)
    fail(ncclInvalidUsage, "{} is {}, but no {} is usable. Found: {}", source_of(settings.net_from_config),
         factory.net_name, factory.hardware, offer.found);
  return offer;
}

/// Collective. Fills `offers`, and returns what is wrong with them together.
std::optional<Obstacle> exchange_offers(const TransportFactory& factory, const TransportOffer& own,
                                        const NetContext& context, std::vector<Bytes>& offers) {
  Control& control = context.control;
  const Bytes sent = Writer().plain(own.open != nullptr).raw(own.for_peers).take();
  std::vector<int> lacking;
  for (const Bytes& received : control.all_gather(sent, context.fault)) {
    Reader reader(received);
    if (!reader.flag()) lacking.push_back(static_cast<int>(offers.size()));
    offers.emplace_back(reader.rest());
  }
  if (lacking.size() == offers.size())
    return Obstacle{&factory,
                    own.wasted.empty() ? "" : text("{} cannot use {}", control.describe(control.rank()), own.wasted)};
  if (!lacking.empty())
    return Obstacle{&factory, text("{} has no usable {}", control.describe(lacking.front()), factory.hardware)};
  if (factory.conflict == nullptr) return std::nullopt;
  std::string conflict = factory.conflict(offers, [&](int rank) { return control.describe(rank); });
  return conflict.empty() ? std::nullopt : std::optional(Obstacle{&factory, std::move(conflict)});
}

/// Collective. Every rank gets the transport, or none does.
std::variant<std::unique_ptr<Transport>, Obstacle> try_to_open(const TransportFactory& factory,
                                                               const NetContext& context, Device& device) {
  Control& control = context.control;
  const TransportOffer own = together(control, [&] { return own_offer(factory, device, context.settings); });
  std::vector<Bytes> offers;
  if (std::optional<Obstacle> obstacle = exchange_offers(factory, own, context, offers))
    return Obstacle{&factory, std::move(obstacle->reason), false, own};

  std::unique_ptr<Transport> transport;
  std::string problem;
  try {
    transport = own.open(context, offers);
  } catch (const Error& error) {
    problem = text("{} {}", control.describe(control.rank()), error.what());
  }
  for (const Bytes& theirs : control.all_gather(problem, context.fault))
    if (!theirs.empty()) return Obstacle{&factory, theirs, true, own};
  return transport;
}

[[noreturn]] void fail_to_meet(const Demand& demand, const Obstacle& obstacle, const Control& control) {
  const std::string_view net_name = demand.factory->net_name;
  if (obstacle.is_in_opening) fail(ncclSystemError, "{} is {}, but {}", demand.source, net_name, obstacle.reason);
  fail(ncclInvalidUsage, "{} is {} on {}, but {}", demand.source, net_name, control.describe(demand.rank),
       obstacle.reason);
}

void warn_of_fallback(const Obstacle& obstacle, const TransportFactory& factory, const Transport& used,
                      const Control& control) {
  const TransportOffer& own = obstacle.own;
  if (!own.expected.empty())
    log::alert_once(text("{} is not used, so the network is {}: {}", own.expected, used.describe(),
                         own.open ? obstacle.reason : own.found));
  else if (control.rank() == 0 && !obstacle.reason.empty())
    log::alert(text("the network is {}, which is slower than {}, because {}", factory.title, obstacle.factory->title,
                    obstacle.reason));
}

}  // namespace

std::int32_t index_of_requested_transport(const Settings& settings) {
  const auto all = transports();
  const auto found = std::ranges::find(all, requested_transport(settings));
  return found == all.end() ? NetworkInfo::kAnyTransport : static_cast<std::int32_t>(found - all.begin());
}

SelectedTransport select_transport(const NetContext& context, Device& device) {
  const std::optional<Demand> demand = agreed_demand(context);
  std::vector<Obstacle> obstacles;
  for (const TransportFactory* factory : transports()) {
    if (demand && demand->factory != factory) continue;
    auto outcome = try_to_open(*factory, context, device);
    if (auto* transport = std::get_if<std::unique_ptr<Transport>>(&outcome)) {
      for (const Obstacle& obstacle : obstacles) warn_of_fallback(obstacle, *factory, **transport, context.control);
      return {factory, std::move(*transport)};
    }
    obstacles.push_back(std::get<Obstacle>(std::move(outcome)));
    if (demand) fail_to_meet(*demand, obstacles.back(), context.control);
  }
  fail(ncclSystemError, "no transport joins all ranks, not even {}: {}", fallback_transport().title,
       obstacles.back().reason);
}

}  // namespace tutti
