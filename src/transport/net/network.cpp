#include "transport/net/network.hpp"

#include <set>

#include "transport/bootstrap/socket.hpp"
#include "transport/bootstrap/together.hpp"
#include "transport/net/data_listener.hpp"
#include "transport/net/selection.hpp"

namespace tutti {
namespace {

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
        requests_(device, Place::Device),
        host_requests_(device, Place::Host),
        probe_(control, mine.info.secret),
        context_{control, settings_, fault, *proxy_, regions_, probe_, infos_, interface_},
        client_{&fault, [this] { return poll(); }, [this] { tick(); }} {
    auto [factory, transport] = select_transport(context_, device);
    factory_ = factory;
    transport_ = std::move(transport);
    const auto accept = [this](int peer, Descriptor socket) { transport_->accept(peer, std::move(socket)); };
    const auto lock = proxy_->lock();
    data_listener_ = std::make_unique<DataListener>(*proxy_, std::move(mine.listener), fault,
                                                    DataListener::Options{mine.info.secret, control.size(), accept});
    proxy_->add(client_);
  }

  ~State() {
    shut_down();
    const auto lock = proxy_->lock();
    data_listener_.reset();
    transport_.reset();
  }

  void shut_down() {
    probe_.leave();
    const auto lock = proxy_->lock();
    proxy_->remove(client_);
    transport_->shut_down();
    is_shut_down_ = true;
  }

  const Transport& transport() const { return *transport_; }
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
    return transport_->may_deliver(peer) || data_listener_->has_pending_accept();
  }

  RegionId register_region(const Memory& memory) {
    if (memory.on_gpu() && transport_->payload_place() != Place::Device)
      fail(ncclInternalError, "{} cannot reach GPU memory", transport_->describe());
    const auto lock = proxy_->lock();
    const RegionId region = regions_.add({memory.data(), memory.size()}, memory.on_gpu());
    try {
      transport_->register_region(region, memory);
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
    if (!peers_.contains(route.peer) && std::ssize(peers_) >= settings_.max_net_peers)
      fail(ncclInvalidUsage, "{} cannot reach {}: it has {} network peers already. Raise TUTTI_MAX_NET_PEERS",
           context_.control.describe(context_.control.rank()), context_.control.describe(route.peer), peers_.size());
    peers_.insert(route.peer);
    const auto id = static_cast<RouteId>(routes_.size());
    routes_.push_back(route);
    if (!is_shut_down_) transport_->add_route(id, route);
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
    transport_->deregister_region(region);
  }

  bool drain(RequestRing& ring) {
    bool took = false;
    for (; const auto taken = ring.take(); took = true) {
      if (taken->request.route >= routes_.size())
        fail(ncclInternalError, "a kernel used network route {}, which does not exist", taken->request.route);
      transport_->submit({taken->receipt, taken->request, routes_[taken->request.route]});
    }
    return took;
  }

  bool poll() {
    bool active = drain(requests_);
    active |= drain(host_requests_);
    return transport_->progress() || active;
  }

  void tick() {
    transport_->tick();
    probe_.tick();
  }

  Settings settings_;
  std::string interface_;
  std::vector<NetworkInfo> infos_;
  std::shared_ptr<Proxy> proxy_ = Proxy::shared();
  RequestRing requests_;
  RequestRing host_requests_;
  Regions regions_;
  std::vector<Route> routes_;
  std::set<int> peers_;
  LivenessProbe probe_;
  NetContext context_;
  Proxy::Client client_;
  const TransportFactory* factory_ = nullptr;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<DataListener> data_listener_;
  bool is_shut_down_ = false;
};

Network::Network(Control& control, Device& device, const Settings& settings, Fault& fault)
    : state_(std::make_unique<State>(control, device, settings, fault,
                                     together(control, [&] { return open_data_port(control, settings); }))) {}

Network::~Network() = default;

std::string Network::describe() const { return state_->transport().describe(); }
const TransportFactory& Network::factory() const { return state_->factory(); }
Place Network::payload_place() const { return state_->transport().payload_place(); }
RegionId Network::register_region(const Memory& memory) { return state_->register_region(memory); }
void Network::deregister_region(RegionId region) { state_->deregister_region(region); }
RouteId Network::route(const Route& route) { return state_->route(route); }
ProxyQueue Network::queue() const { return state_->queue(); }
ProxyQueue Network::host_queue() const { return state_->host_queue(); }
void Network::shut_down() { state_->shut_down(); }
bool Network::may_deliver(int peer) const { return state_->may_deliver(peer); }
void Network::wake() const { state_->wake(); }
void Network::stay_alert_while(std::function<bool()> has_backlog) { state_->stay_alert_while(std::move(has_backlog)); }

}  // namespace tutti
