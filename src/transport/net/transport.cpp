#include "transport/net/transport.hpp"

#include <system_error>

#include "transport/bootstrap/rpc_client.hpp"

namespace tutti {

Error NetContext::link_error(int peer, std::string_view device, std::string_view cause) const {
  return {ncclRemoteError, text("the link from {} to {} over {} is broken: {}", control.describe(control.rank()),
                                control.describe(peer), device, cause)};
}

void NetContext::socket_ended(int peer, int error) const {
  const std::string cause = error == 0 ? "the connection was closed" : std::generic_category().message(error);
  Error broken = link_error(peer, interface, cause);
  if (disconnect_reason_of(error) == DisconnectReason::Closed)
    probe.start(peer, infos[peer].secret, std::move(broken));
  else
    fault.raise(broken);
}

}  // namespace tutti
