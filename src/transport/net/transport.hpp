// The small one-sided interface that every transport implements, and what they share.
#pragma once
#include <string>
#include <vector>

#include "transport/net/liveness_probe.hpp"
#include "transport/net/network.hpp"
#include "transport/net/peer_info.hpp"
#include "transport/net/proxy.hpp"
#include "transport/net/regions.hpp"
#include "transport/net/request_ring.hpp"

namespace tutti {

/// A request that the proxy has taken from its ring.
struct ProxyOp {
  RequestRing::Receipt receipt;
  Request request;
  Network::Route route;
};

/// What a transport needs of the rank that it serves.
struct NetContext {
  Control& control;
  const Settings& settings;
  Fault& fault;
  Proxy& proxy;
  Regions& regions;
  LivenessProbe& probe;
  const std::vector<NetworkInfo>& infos;
  const std::string& interface;  ///< The one that sockets use.

  /// Names the peer and the local `device`.
  Error link_error(int peer, std::string_view device, std::string_view cause) const;

  /// Reports the end of a connection with `peer`: an errno, or zero if it was closed.
  void socket_ended(int peer, int error) const;
};

/// Used only under the proxy's lock.
class Transport {
 public:
  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  /// These two never change, and need no lock.
  virtual std::string describe() const = 0;
  virtual Place payload_place() const { return Place::Host; }

  /// For a transport that must prepare the memory that NetContext::regions lists.
  virtual void register_region(RegionId /*region*/, const Memory& /*memory*/) {}
  virtual void deregister_region(RegionId /*region*/) {}

  /// Starts connecting, unless the peer is connected already.
  virtual void add_route(RouteId id, const Network::Route& route) = 0;

  /// Takes a connection that `peer` made, and on which it has shown the secret.
  virtual void accept(int peer, Descriptor socket) = 0;

  /// Closes the connections that this rank made. No op or route follows, and no call of progress() or tick().
  virtual void shut_down() = 0;

  /// Whether something that `peer` sent may still land. It must turn false soon after the peer has left.
  virtual bool may_deliver(int peer) const = 0;

  /// Only queues the op, so that progress() can send many at once. Each op's receipt is finished in the end.
  virtual void submit(const ProxyOp& op) = 0;

  /// Returns whether it did anything.
  virtual bool progress() = 0;

  /// Runs ten times a second, for time limits.
  virtual void tick() = 0;
};

}  // namespace tutti
