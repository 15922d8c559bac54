// A rank's rings for sends and receives. Those to neighbours exist from init. One to another host is made on first use,
// and only the two ranks take part: the peer's background thread answers for it.
#pragma once
#include <array>
#include <map>
#include <mutex>
#include <span>

#include "protocols/resources/resources.hpp"
#include "protocols/transfer_table.hpp"

namespace tutti {

class Rings {
 public:
  Rings(Resources& resources, Fault& fault);
  Rings(const Rings&) = delete;
  Rings& operator=(const Rings&) = delete;
  ~Rings();

  /// Makes the rings that `transfers` need. May wait for the peers' background threads, but never for their own calls.
  void connect(std::span<const Call> transfers, RingSet set);

  /// After connect(): `set`, or for a large send or receive the pair's bulk ring if it has one.
  RingSet set_for(const Signature& transfer, RingSet set) const;
  /// After connect(). The queue has no transfers yet.
  P2pQueue queue(int peer, Direction direction, RingSet set = RingSet::Sends) const;

  /// Whether a send or receive goes through the pair's FIFO in place of its ring. Both ends get the same answer.
  bool takes_fifo(const Signature& transfer) const;
  P2pQueue fifo_queue(int peer, Direction direction) const;

 private:
  struct OwnRing {
    int number;
    RemoteMemory::OwnEnd end;
    bool is_for_domain;
  };
  struct Pair {
    std::optional<OwnRing> own;
    bool is_settled = false;             // The peer's Offer has come.
    bool was_asked = false;              // This rank's request has been answered.
    std::optional<Connector> connector;  // If both had a ring to offer.
  };
  struct Set {
    std::map<int, Pair> pairs;
    int rings = 0;
    std::vector<OwnRing> declined;  // By the peers that they were offered to.
  };

  /// A request to connect, and its answer. A rank's first word on a pair is final, so two that cross agree.
  struct Offer {
    std::uint32_t set;
    std::uint32_t has_ring;  // Only bulk rings can run out.
    RemoteMemory::End end;
  };

  bool wants_bulk(const Signature& transfer, RingSet set) const;
  void connect_peers(std::vector<int> peers, RingSet set);
  bool is_settled(int peer, RingSet set) const;
  bool needs_request(int peer, RingSet set) const;
  Offer offer_to(int peer, RingSet set);
  std::optional<OwnRing> take_ring(RingSet set, int peer);
  void settle(int peer, RingSet set, const Offer& theirs);
  P2pQueue neighbour_queue(int peer, int set) const;

  Resources& resources_;
  Fault& fault_;
  mutable std::mutex mutex_;
  std::array<Set, kRingSets> remote_;
};

}  // namespace tutti
