// A proxy channel: a kernel pushes requests for one route, and a host thread carries them out.
#pragma once
#include <tutti/proxy_queue.hpp>

namespace tutti {

/// Trivially copyable. Both calls return false if the communicator stopped first.
struct Relay {
  ProxyQueue queue;
  RouteId route;

  TUTTI_HD bool exists() const { return queue.ring != nullptr; }

  TUTTI_HD bool start(Request request, const AbortHandle& watch, int peer) const {
    return push(request, watch, peer) != 0;
  }

  /// Also waits for the request and the route's earlier ones, as ProxyQueue::flush does.
  TUTTI_HD bool complete(Request request, const AbortHandle& watch, int peer) const {
    const ProxyQueue::Ticket ticket = push(request, watch, peer);
    return ticket != 0 && queue.flush(ticket, watch, peer);
  }

 private:
  TUTTI_HD ProxyQueue::Ticket push(Request request, const AbortHandle& watch, int peer) const {
    request.route = route;
    return queue.push(request, watch, peer);
  }
};
using ProxyChannel = Relay;

}  // namespace tutti
