// An ordered stream of messages from this rank to each rank, through rings in the receiver's host memory. A neighbour's
// ring is written in place. Any other has a twin here, which the network copies.
#pragma once
#include "rma/primitives.hpp"

namespace tutti {

/// For one thread. No call waits for a peer, except the constructor.
class MessageRings {
 public:
  /// Each message has a header of this size, and then a payload of any.
  static constexpr std::size_t kHeaderBytes = 64;
  using Ticket = ProxyQueue::Ticket;

  /// Collective. If it fails on this rank alone, that is after its last exchange with the others.
  explicit MessageRings(Primitives& primitives);

  struct Message {
    std::byte* header;
    std::span<std::byte> room;  ///< For the payload. It may be empty.
  };

  /// Where to write the next message to `peer`, if its ring has room for one.
  std::optional<Message> next_to(int peer) const;
  void send(int peer, std::size_t payload_bytes);
  /// Sends `bytes` from one registered region straight to another. No later message overtakes them.
  void put(int peer, RegionId source, std::size_t source_offset, RegionId target, std::size_t target_offset,
           std::size_t bytes);

  /// Stands for all that has been sent to `peer` so far.
  Ticket last_ticket(int peer) const { return peers_[peer].last_ticket; }
  /// Whether that will arrive even if this process exits, and the sources of its puts may be overwritten.
  bool has_left(Ticket ticket) const;

  /// The oldest message from `peer`. Its `room` starts with the payload.
  std::optional<Message> next_from(int peer) const;
  void consume(int peer, std::size_t payload_bytes);

 private:
  /// What one peer writes to the start of this rank's memory. Both count bytes.
  struct alignas(64) Counters {
    std::uint64_t produced;  ///< In its ring here.
    std::uint64_t consumed;  ///< Of this rank's ring there.
  };

  struct Peer {
    std::byte* ring;          ///< To which this rank writes.
    std::size_t twin_offset;  ///< In this rank's memory, unless it is a neighbour.
    std::uint64_t produced = 0;
    std::uint64_t consumed = 0;
    std::uint64_t credited = 0;
    Ticket last_ticket = 0;
  };

  std::size_t ring_offset(int sender) const { return peers_.size() * sizeof(Counters) + sender * ring_bytes_; }
  RegionId region_of(int rank) const { return *inboxes_.of(rank).info().net_region; }
  const Counters& counters_of(int peer) const;
  Message message_at(std::byte* ring, std::uint64_t position, std::size_t bytes) const;
  /// Sets one of this rank's counters at `peer`, once the put that `request` may hold has landed.
  Ticket post(int peer, std::size_t counter, std::uint64_t value, Request request = {});
  Ticket push(int peer, RegionId source, RegionId target, Request request);

  RmaContext& rma_;
  const std::size_t ring_bytes_;
  std::vector<Peer> peers_;
  SharedRegion inboxes_;  // Each has the counters, a ring for every rank, and then the twins.
};

}  // namespace tutti
