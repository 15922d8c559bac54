// One rank's access to ranks on other hosts.
#pragma once
#include <functional>
#include <memory>
#include <string>
#include <tutti/proxy_queue.hpp>

#include "backend/device.hpp"
#include "transport/bootstrap/control.hpp"
#include "transport/net/regions.hpp"
#include "transport/net/transport_factory.hpp"

namespace tutti {

/// How the link from this rank to one peer has fared.
struct LinkHealth {
  int peer = 0;
  std::string devices;  ///< That it uses now.
  bool is_broken = false;
  std::uint64_t times_healed = 0;
  std::string last_cause;
  double backlog_share = 0;  ///< Of the last few seconds, in which data was waiting for the network to take it.
};

struct NetworkHealth {
  int links = 0;                    ///< That have carried anything.
  std::vector<LinkHealth> notable;  ///< Those that have a backlog, are broken, or ever were.
};

/// Safe to use from any thread. Its Control, Device and Fault must outlive it.
class Network {
 public:
  /// Collective: the ranks agree on a transport. Nothing is connected yet. A link that cannot be healed raises `fault`.
  Network(Control& control, Device& device, const Settings& settings, Fault& fault);
  /// Waits for no peer. Afterwards nothing touches the registered memory.
  ~Network();

  /// For the log: the transport and its devices.
  std::string describe() const;
  /// Of the transport in use, with its names and costs.
  const TransportFactory& factory() const;

  /// Where puts should come from and go to: the GPU if GPUDirect passed its self-test, else the host.
  /// Ranks may differ in this. Semaphores always live in host memory.
  Place payload_place() const;

  /// Lets routes read and write `memory`, which must outlive the Network or be deregistered first.
  RegionId register_region(const Memory& memory);
  /// Deregister only what no peer will write to again, or just before the Network ends: over RDMA, a write to
  /// deregistered memory costs the writer its connection.
  void deregister_region(RegionId region);

  struct Route {
    int peer;
    RegionId source;   ///< This rank's.
    RegionId target;   ///< The peer's.
    RegionId signals;  ///< The peer's.
    /// A put's source is left alone until the peer has shown that it arrived. Otherwise TCP keeps a copy, for a replay.
    bool source_outlasts_delivery = false;
  };
  /// Never waits for a peer, so Control's handlers may call it, and the route may be used at once: the proxies connect
  /// in the background, and the peer makes no call for it. Requests to one peer take effect in the order of their
  /// tickets, whatever their routes.
  RouteId route(const Route& route);

  /// For kernels.
  ProxyQueue queue() const;
  /// For host threads, which cannot reach the counters of a GPU's queue. There is no order between the two queues.
  ProxyQueue host_queue() const;

  /// Waits until peers have all that was sent, since nobody can replay it after this Network has ended. Gives up after
  /// 2 s, or on a fault.
  void await_delivery();

  NetworkHealth health() const;

  /// Sends nothing more, for a rank that has given up. What was flushed still arrives. To peers it is as if this rank
  /// had left, so none of them takes it for a broken link.
  void shut_down();

  /// Whether something that `peer` sent may still be on its way to this rank's memory. It turns false soon after the
  /// peer has left or shut down, once all of that has landed. Waits for no peer.
  bool may_deliver(int peer) const;

  /// Call before a launch that will use the network, so that a napping proxy is spinning by the time it is needed.
  /// It costs a system call only if the proxy is asleep.
  void wake() const;
  /// Keeps the proxy from long naps while `has_backlog` holds. The proxy calls it, so it must not block.
  void stay_alert_while(std::function<bool()> has_backlog);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tutti
