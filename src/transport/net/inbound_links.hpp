// The receiving ends of a rank's links.
#pragma once
#include <map>

#include "transport/net/link_messages.hpp"
#include "transport/net/transport.hpp"

namespace tutti {

/// A peer has one connection at a time that may write. Used only under the proxy's lock.
class InboundLinks {
 public:
  explicit InboundLinks(Transports& transports) : transports_(transports) {}

  /// Drops a connection whose epoch is not the one that is awaited.
  void accept(const DataHello& hello, Descriptor socket);
  /// Answers a LinkQuery.
  LinkReport report(int peer, std::uint64_t epoch);
  bool may_deliver(int peer) const;
  /// Tells senders of connections that have been reset. An idle one would otherwise learn that only from its next
  /// keepalive, and data that was lost unread would wait as long.
  void tick(const NetContext& context);

 private:
  struct Link {
    std::uint64_t epoch = 0;
    std::uint64_t applied = 0;  // By earlier epochs.
    std::unique_ptr<Receiver> receiver;
    std::unique_ptr<Receiver> probe;
  };

  struct Reset {
    Clock::time_point at;
    std::unique_ptr<AsyncRpc> notice;
  };

  Transports& transports_;
  std::map<int, Link> links_;
  std::map<int, Reset> resets_;  // By sender, until it knows.
};

}  // namespace tutti
