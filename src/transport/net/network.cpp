#include "transport/net/network.hpp"

#include <atomic>
#include <set>

#include "base/log.hpp"
#include "transport/bootstrap/socket.hpp"
#include "transport/net/data_listener.hpp"
#include "transport/net/tcp/tcp_transport.hpp"
#include "transport/net/verbs/adapters.hpp"
#include "transport/net/verbs/verbs_transport.hpp"

namespace tutti {
namespace {

/// What a rank finds out by itself, before it hears from the others.
struct Preparation {
  std::string interface;
  Descriptor listener;
  PciLocation gpu;
  std::vector<Adapter> nearest;
  NetworkInfo info;
};

std::vector<Adapter> candidate_adapters(const Settings& settings, const PciLocation& gpu) {
  if (settings.net == NetworkKind::Tcp) return {};
  const AdapterSurvey survey = find_adapters(settings);
  std::vector<Adapter> nearest = nearest_adapters(survey.adapters, gpu);
  if (nearest.empty() && settings.net == NetworkKind::Verbs)
    fail(ncclInvalidUsage, "NCCL_NET is IB, but no RDMA adapter is usable. Found: {}", describe(survey));
  log::info("RDMA adapters: {}", describe(survey));
  return nearest;
}

std::string interface_with(const Address& address) {
  for (const Interface& interface : list_interfaces())
    if (interface.address.ip == address.ip && interface.address.is_ipv6 == address.is_ipv6) return interface.name;
  return describe(address);
}

/// Data takes the control plane's interface, which all ranks are known to reach.
Preparation prepare(const Control& control, const DeviceInfo& device, const Settings& settings) {
  Listener listener = listen_on(control.address());
  Preparation mine{interface_with(control.address()), std::move(listener.socket)};
  if (device.pci_name[0] != '\0') mine.gpu = locate_pci(text("/sys/bus/pci/devices/{}", device.pci_name.data()));
  mine.nearest = candidate_adapters(settings, mine.gpu);
  mine.info = {.address = listener.address,
               .secret = Secret::random(),
               .nearest_adapters = std::hash<std::string>()(describe(AdapterSurvey{mine.nearest})),
               .demand = settings.net,
               .link_layer = mine.nearest.empty() ? LinkLayer::None : mine.nearest.front().link_layer};
  return mine;
}

/// The peers are about to wait for this rank's info, so they must hear if there will be none.
Preparation prepare_or_abandon(Control& control, const DeviceInfo& device, const Settings& settings) {
  try {
    return prepare(control, device, settings);
  } catch (...) {
    control.abandon(current_error());
    throw;
  }
}

void warn_of_plugin_once(const Settings& settings, const std::string& transport) {
  static std::atomic<bool> warned = false;
  if (!settings.net_plugin.empty() && !warned.exchange(true))
    log::alert(text("the network plugin {} is not used. The network is {}", quote(settings.net_plugin), transport));
}

}  // namespace

class Network::State {
 public:
  State(Control& control, Device& device, Settings settings, Fault& fault, Preparation mine)
      : settings_(std::move(settings)),
        interface_(mine.interface),
        infos_(exchange(control, mine.info, fault)),
        requests_(device, Place::Device),
        host_requests_(device, Place::Host),
        probe_(control, mine.info.secret),
        context_{control, settings_, fault, *proxy_, regions_, probe_, infos_, interface_},
        client_{&fault, [this] { return poll(); }, [this] { tick(); }} {
    open_transport(device, mine);
    warn_of_plugin_once(settings_, transport_->describe());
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
  NetworkKind kind() const { return kind_; }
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

  void open_transport(Device& device, const Preparation& mine) {
    auto [kind, obstacle] = agree_on_network(infos_, [&](int rank) { return context_.control.describe(rank); });
    if (kind == NetworkKind::Verbs) obstacle = open_verbs(device, mine);
    kind_ = obstacle.empty() ? kind : NetworkKind::Tcp;
    if (kind_ == NetworkKind::Tcp) transport_ = make_tcp_transport(context_);
    if (!obstacle.empty() && context_.control.rank() == 0)
      log::alert(text("the network is TCP, which is slower than verbs, because {}", obstacle));
  }

  /// Collective. Returns why some rank could not, in which case none uses verbs.
  std::string open_verbs(Device& device, const Preparation& mine) {
    std::string problem;
    try {
      const std::vector<Adapter> adapters = my_share_of(mine.nearest);
      const bool gpudirect = may_use_gpudirect(device.info(), mine.gpu, adapters, settings_);
      transport_ = make_verbs_transport(context_, device, adapters, gpudirect);
    } catch (const Error& error) {
      problem = text("{} {}", context_.control.describe(context_.control.rank()), error.what());
    }
    for (const Bytes& theirs : context_.control.all_gather(problem, context_.fault)) {
      if (theirs.empty()) continue;
      for (const NetworkInfo& info : infos_)
        if (info.demand == NetworkKind::Verbs) fail(ncclSystemError, "NCCL_NET is IB, but {}", theirs);
      return theirs;
    }
    return {};
  }

  std::vector<Adapter> my_share_of(std::span<const Adapter> nearest) const {
    const Control& control = context_.control;
    const int me = control.rank();
    std::size_t position = 0;
    std::size_t sharers = 0;
    for (int rank = 0; rank < control.size(); ++rank) {
      if (rank == me) position = sharers;
      if (control.identity(rank).host == control.identity(me).host &&
          infos_[rank].nearest_adapters == infos_[me].nearest_adapters)
        ++sharers;
    }
    return share_of(nearest, position, sharers);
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
  NetworkKind kind_ = NetworkKind::Tcp;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<DataListener> data_listener_;
  bool is_shut_down_ = false;
};

Network::Network(Control& control, Device& device, const Settings& settings, Fault& fault)
    : state_(std::make_unique<State>(control, device, settings, fault,
                                     prepare_or_abandon(control, device.info(), settings))) {}

Network::~Network() = default;

std::string Network::describe() const { return state_->transport().describe(); }
NetworkKind Network::kind() const { return state_->kind(); }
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
