// A rank's data port. It lets in the connections that open with the rank's secret, and drops all others.
#pragma once
#include <functional>
#include <list>
#include <optional>

#include "transport/net/fixed_reader.hpp"
#include "transport/net/peer_info.hpp"
#include "transport/net/proxy.hpp"

namespace tutti {

/// Used only under the proxy's lock.
class DataListener {
 public:
  struct Options {
    Secret secret;
    int ranks;
    std::function<void(const DataHello& hello, Descriptor socket)> on_accept;
  };
  DataListener(Proxy& proxy, Descriptor listener, Fault& fault, Options options);

  /// Whether a connection is waiting to be accepted.
  bool has_pending_accept() const;

 private:
  struct Pending {
    std::optional<Proxy::Socket> socket;
    FixedReader<DataHello> hello;
  };
  using PendingList = std::list<Pending>;

  void accept();
  void read_hello(PendingList::iterator pending);

  Proxy& proxy_;
  Fault& fault_;
  Options options_;
  PendingList pending_;  // Oldest first.
  Proxy::Socket listener_;
};

}  // namespace tutti
