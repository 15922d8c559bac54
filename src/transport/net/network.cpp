#include "transport/net/network.hpp"

#include <algorithm>
#include <map>
#include <thread>

#include "transport/bootstrap/socket.hpp"
#include "transport/bootstrap/together.hpp"
#include "transport/net/data_listener.hpp"
#include "transport/net/inbound_links.hpp"
#include "transport/net/outbound_link.hpp"
#include "transport/net/selection.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestDelivery = 2s;
constexpr auto kDeliveryPoll = 100us;
constexpr double kNotableBacklog = 0.01;

/// A rank's data port.
struct DataPort {
  std::string interface;
  Descriptor listener;
  NetworkInfo info;
};

std::string interface_with(const Address& address) {
  for (const Interface& interface : list_interfaces())
    if (interface.address.ip == address.ip && interface.address.is_ipv6 == address.is_ipv6) return interface.name;
  return describe(address);
}

/// Data takes the control plane's interface, which all ranks are known to reach.
DataPort open_data_port(const Control& control, const Settings& settings) {
  Listener listener = listen_on(control.address());
  const NetworkInfo info{.address = listener.address,
                         .secret = Secret::random(),
                         .requested = index_of_requested_transport(settings),
                         .requested_by_config = settings.net_from_config ? 1 : 0};
  return {interface_with(control.address()), std::move(listener.socket), info};
}

}  // namespace

class Network::State {
 public:
  State(Control& control, Device& device, Settings settings, Fault& fault, DataPort mine)
      : settings_(std::move(settings)),
        interface_(mine.interface),
        infos_(exchange(control, mine.info, fault)),
        proxy_(Proxy::shared(device.info())),
        requests_(device, Place::Device),
        host_requests_(device, Place::Host),
        regions_(&device),
        context_{control, settings_, fault, *proxy_, regions_, infos_, interface_},
        client_{
            &fault, [this] { return poll(); }, [this] { tick(); }, {}, [this] { return transports_.chosen->arm(); }} {
    auto [factory, transport] = select_transport(context_, device);
    factory_ = factory;
    transports_.chosen = std::move(transport);
    if (factory != &fallback_transport())
      transports_.fallback = fallback_transport().offer(device, settings_).open(context_, {});
    const auto accept = [this](const DataHello& hello, Descriptor socket) {
      inbound_->accept(hello, std::move(socket));
    };
    {
      const auto lock = proxy_->lock();
      data_listener_ = std::make_unique<DataListener>(*proxy_, std::move(mine.listener), fault,
                                                      DataListener::Options{mine.info.secret, control.size(), accept});
      proxy_->add(client_);
    }
    control.serve(Topic::Network, [this](int from, const Bytes& query) {
      return to_bytes(answer(from, from_bytes<LinkQuery>(query)));
    });
  }

  ~State() {
    shut_down();
    const auto lock = proxy_->lock();
    data_listener_.reset();
    inbound_.reset();
    transports_ = {};
  }

  void finish_opening() { transports_.chosen->finish_opening(); }

  void shut_down() {
    // First, so that no peer takes a closed connection for a broken link.
    context_.control.serve(Topic::Network, [](int, const Bytes&) { return to_bytes(LinkReport{}); });
    const auto lock = proxy_->lock();
    proxy_->remove(client_);
    busy_.clear();
    outbound_.clear();
    is_shut_down_ = true;
  }

  void await_delivery() {
    const auto is_delivered = [this] {
      const auto lock = proxy_->lock();
      return std::ranges::count_if(outbound_, [](auto& entry) { return !entry.second.check_delivered(); }) == 0;
    };
    const Clock::time_point deadline = Clock::now() + kLongestDelivery;
    while (!context_.fault.raised() && !is_delivered() && Clock::now() < deadline) {
      wake();
      std::this_thread::sleep_for(kDeliveryPoll);
    }
  }

  NetworkHealth health() const {
    const auto lock = proxy_->lock();
    NetworkHealth network;
    for (const auto& [peer, link] : outbound_) {
      if (!link.has_been_used()) continue;
      ++network.links;
      if (LinkHealth health = link.health();
          health.is_broken || health.times_healed > 0 || health.backlog_share >= kNotableBacklog)
        network.notable.push_back(std::move(health));
    }
    return network;
  }

  const Transport& transport() const { return *transports_.chosen; }
  const TransportFactory& factory() const { return *factory_; }
  ProxyQueue queue() const { return requests_.queue(); }
  ProxyQueue host_queue() const { return host_requests_.queue(); }
  void wake() const { proxy_->wake(); }

  void stay_alert_while(std::function<bool()> has_backlog) {
    const auto lock = proxy_->lock();
    client_.has_backlog = std::move(has_backlog);
  }

  bool may_deliver(int peer) const {
    const auto lock = proxy_->lock();
    return inbound_->may_deliver(peer) || data_listener_->has_pending_accept();
  }

  RegionId register_region(const Memory& memory) {
    if (memory.on_gpu() && transports_.chosen->payload_place() != Place::Device)
      fail(ncclInternalError, "{} cannot reach GPU memory", transports_.chosen->describe());
    const auto lock = proxy_->lock();
    const RegionId region = regions_.add({memory.data(), memory.size()}, memory.on_gpu());
    try {
      transports_.chosen->register_region(region, memory);
    } catch (...) {
      forget(region);
      throw;
    }
    return region;
  }

  void deregister_region(RegionId region) {
    const auto lock = proxy_->lock();
    forget(region);
  }

  RouteId route(const Route& route) {
    if (route.peer < 0 || route.peer >= context_.control.size())
      fail(ncclInternalError, "there is no rank {} to route to", route.peer);
    const auto lock = proxy_->lock();
    if (!outbound_.contains(route.peer) && std::ssize(outbound_) >= settings_.max_net_peers)
      fail(ncclInvalidUsage, "{} cannot reach {}: it has {} network peers already. Raise TUTTI_MAX_NET_PEERS",
           context_.control.describe(context_.control.rank()), context_.control.describe(route.peer), outbound_.size());
    OutboundLink* link = nullptr;
    if (!is_shut_down_) {
      const auto number = static_cast<int>(outbound_.size());
      link = &outbound_.try_emplace(route.peer, context_, transports_, route.peer, number, busy_).first->second;
      link->add_route(route);
    }
    const auto id = static_cast<RouteId>(routes_.size());
    routes_.emplace_back(route, link);
    return id;
  }

 private:
  static std::vector<NetworkInfo> exchange(Control& control, const NetworkInfo& mine, const Fault& fault) {
    std::vector<NetworkInfo> infos;
    for (const Bytes& info : control.all_gather(to_bytes(mine), fault)) infos.push_back(from_bytes<NetworkInfo>(info));
    return infos;
  }

  void forget(RegionId region) {
    regions_.remove(region);
    transports_.chosen->deregister_region(region);
  }

  bool drain(RequestRing& ring) {
    bool took = false;
    for (; const auto taken = ring.take(); took = true) {
      if (taken->request.route >= routes_.size())
        fail(ncclInternalError, "a kernel used network route {}, which does not exist", taken->request.route);
      const auto& [route, link] = routes_[taken->request.route];
      link->submit(route, taken->request, taken->receipt);
    }
    return took;
  }

  bool poll() {
    bool active = drain(requests_);
    active |= drain(host_requests_);
    active |= transports_.chosen->progress();
    for (OutboundLink* link : busy_) active |= link->progress();
    std::erase_if(busy_, std::mem_fn(&OutboundLink::settle));
    return active;
  }

  void tick() {
    transports_.chosen->tick();
    const Clock::time_point now = Clock::now();
    for (auto& [peer, link] : outbound_) {
      link.tick(now);
      has_met_silence_ |= link.take_silence();
    }
    // Connections fall silent together. If each were found only when its turn came, their pauses would add up.
    if (std::exchange(has_met_silence_, false))
      for (auto& [peer, link] : outbound_) link.probe();
    inbound_->tick(context_);
  }

  /// On the control plane's thread.
  LinkReport answer(int from, const LinkQuery& query) {
    if (query.secret != infos_[context_.control.rank()].secret) return {};
    const auto lock = proxy_->lock();
    if (query.kind == LinkQuery::Kind::Reset) {
      if (const auto link = outbound_.find(from); link != outbound_.end()) link->second.on_reset(query.epoch);
      return {};
    }
    has_met_silence_ |= query.kind == LinkQuery::Kind::ReportAfterSilence;
    return inbound_->report(from, query.epoch);
  }

  Settings settings_;
  std::string interface_;
  std::vector<NetworkInfo> infos_;
  std::shared_ptr<Proxy> proxy_;
  RequestRing requests_;
  RequestRing host_requests_;
  Regions regions_;
  NetContext context_;
  Proxy::Client client_;
  const TransportFactory* factory_ = nullptr;
  Transports transports_;
  std::optional<InboundLinks> inbound_{transports_};
  std::map<int, OutboundLink> outbound_;
  std::vector<OutboundLink*> busy_;  // So that a pass costs nothing for the peers that are idle.
  std::vector<std::pair<Route, OutboundLink*>> routes_;
  std::unique_ptr<DataListener> data_listener_;
  bool has_met_silence_ = false;  // On a link to or from this rank, since the last tick.
  bool is_shut_down_ = false;
};

Network::Network(Control& control, Device& device, const Settings& settings, Fault& fault)
    : state_(std::make_unique<State>(control, device, settings, fault,
                                     together(control, [&] { return open_data_port(control, settings); }))) {
  state_->finish_opening();
}

Network::~Network() = default;

std::string Network::describe() const { return state_->transport().describe(); }
const TransportFactory& Network::factory() const { return state_->factory(); }
Place Network::payload_place() const { return state_->transport().payload_place(); }
RegionId Network::register_region(const Memory& memory) { return state_->register_region(memory); }
void Network::deregister_region(RegionId region) { state_->deregister_region(region); }
RouteId Network::route(const Route& route) { return state_->route(route); }
ProxyQueue Network::queue() const { return state_->queue(); }
ProxyQueue Network::host_queue() const { return state_->host_queue(); }
void Network::await_delivery() { state_->await_delivery(); }
NetworkHealth Network::health() const { return state_->health(); }
void Network::shut_down() { state_->shut_down(); }
bool Network::may_deliver(int peer) const { return state_->may_deliver(peer); }
void Network::wake() const { state_->wake(); }
void Network::stay_alert_while(std::function<bool()> has_backlog) { state_->stay_alert_while(std::move(has_backlog)); }

}  // namespace tutti
