// A rank's data port. It lets in the connections that open with the rank's secret, and drops all others.
#pragma once
#include <functional>
#include <list>
#include <optional>

#include "transport/net/fixed_reader.hpp"
#include "transport/net/peer_info.hpp"
#include "transport/net/proxy.hpp"

namespace tutti {

/// The first bytes on a data connection.
struct DataHello {
  Secret secret;  ///< The listener's.
  std::uint64_t rank;
};

/// Used only under the proxy's lock.
class Door {
 public:
  struct Rules {
    Secret secret;
    int ranks;
    std::function<void(int peer, Descriptor socket)> admit;
  };
  Door(Proxy& proxy, Descriptor listener, Fault& fault, Rules rules);

  /// Whether a connection is waiting to be accepted.
  bool has_caller() const;

 private:
  struct Visitor {
    std::optional<Proxy::Socket> socket;
    FixedReader<DataHello> hello;
  };
  using Lobby = std::list<Visitor>;

  void accept();
  void hear(Lobby::iterator visitor);

  Proxy& proxy_;
  Fault& fault_;
  Rules rules_;
  Lobby lobby_;  // Oldest first.
  Proxy::Socket listener_;
};

}  // namespace tutti
