// A rank's rings for sends and receives. Those to neighbours exist from init. One to another host comes from a pool on
// first use, and only the two ranks take part: the peer's background thread answers for it.
#pragma once
#include <array>
#include <map>
#include <mutex>

#include "protocols/resources/resources.hpp"
#include "protocols/transfer_table.hpp"

namespace tutti {

/// Across levels some collectives go by pairs. They have rings of their own, since two ranks may make a collective and
/// a send in different orders.
enum class RingSet : std::uint8_t { Sends, Collectives };

class Rings {
 public:
  Rings(Resources& resources, Fault& fault);
  Rings(const Rings&) = delete;
  Rings& operator=(const Rings&) = delete;
  ~Rings();

  /// May wait for the peer's background thread, but never for the peer's own calls.
  void connect(int peer, RingSet set);

  /// After connect(). The queue has no transfers yet.
  P2pQueue queue(int peer, Direction direction, RingSet set = RingSet::Sends) const;

 private:
  struct Pair {
    int ring;
    std::optional<Connector> connector;  // Set once the peer's ring is known.
  };

  /// What one rank asks of another, to connect.
  struct Offer {
    int set;
    int ring;
  };

  P2pQueue neighbour_queue(int peer, int set) const;
  Pair& reserve(int peer, int set);
  /// Returns this rank's ring.
  int complete(int peer, Offer theirs);

  Resources& resources_;
  Fault& fault_;
  mutable std::mutex mutex_;
  std::array<std::map<int, Pair>, 2> remote_;  // By set, then by peer.
};

}  // namespace tutti
