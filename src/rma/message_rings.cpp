#include "rma/message_rings.hpp"

#include <algorithm>
#include <bit>

#include "transport/bootstrap/together.hpp"

namespace tutti {
namespace {

/// A payload takes at most this share of a ring, so that the copies at both ends overlap with the network.
constexpr std::size_t kPayloadsInFlight = 8;

std::size_t ring_bytes_for(int ranks) {
  constexpr std::size_t kAllRings = 32 << 20, kLeast = 16 << 10, kMost = 4 << 20;
  return std::bit_floor(std::clamp(kAllRings / ranks, kLeast, kMost));
}

std::size_t message_bytes(std::size_t payload_bytes) {
  return MessageRings::kHeaderBytes + round_up(payload_bytes, MessageRings::kHeaderBytes);
}

}  // namespace

MessageRings::MessageRings(Primitives& primitives)
    : rma_(primitives.rma()), ring_bytes_(ring_bytes_for(rma_.control.size())), peers_(rma_.control.size()) {
  const int ranks = rma_.control.size();
  const int remote = ranks - static_cast<int>(rma_.resources.topology.neighbours.size());
  std::unique_ptr<RmaRegion> own;
  const std::string trouble = first_trouble(rma_.control, rma_.fault, [&] {
    own = std::make_unique<RmaRegion>(rma_, ring_offset(ranks + remote), Place::Host);
    if (remote > 0 && !own->info().net_region)
      fail(ncclSystemError, "the network cannot register them; NCCL_DEBUG=WARN shows why");
  });
  if (!trouble.empty()) fail(ncclSystemError, "no memory for one-sided rings. {}", trouble);
  inboxes_ = primitives.share(std::move(own));

  for (int rank = 0, twin = ranks; rank < ranks; ++rank) {
    if (!rma_.is_neighbour(rank)) {
      const std::size_t offset = ring_offset(twin++);
      peers_[rank] = {inboxes_.own()->data() + offset, offset};
    } else if (std::byte* const inbox = inboxes_.of(rank).data()) {
      peers_[rank] = {inbox + ring_offset(rma_.control.rank())};
    } else {
      fail(ncclSystemError, "cannot map the one-sided rings of {}; NCCL_DEBUG=WARN shows why",
           rma_.control.describe(rank));
    }
  }
}

const MessageRings::Counters& MessageRings::counters_of(int peer) const {
  return reinterpret_cast<const Counters*>(inboxes_.own()->data())[peer];
}

/// A header may be the last thing in the ring, but a payload never wraps.
MessageRings::Message MessageRings::message_at(std::byte* ring, std::uint64_t position, std::size_t bytes) const {
  const std::size_t payload = (position + kHeaderBytes) % ring_bytes_;
  return {ring + position % ring_bytes_,
          {ring + payload, std::min({bytes - kHeaderBytes, ring_bytes_ - payload, ring_bytes_ / kPayloadsInFlight})}};
}

std::optional<MessageRings::Message> MessageRings::next_to(int peer) const {
  const Peer& to = peers_[peer];
  // Pairs with the release of the receiver's credit, after which it reads those bytes no more.
  const std::size_t free = ring_bytes_ - (to.produced - load_acquire(&counters_of(peer).consumed));
  if (free < kHeaderBytes) return {};
  return message_at(to.ring, to.produced, free);
}

void MessageRings::send(int peer, std::size_t payload_bytes) {
  Peer& to = peers_[peer];
  const auto piece = [&](std::size_t offset, std::size_t bytes) {
    return Request{
        .source = to.twin_offset + offset, .target = ring_offset(rma_.control.rank()) + offset, .bytes = bytes};
  };
  const std::size_t start = to.produced % ring_bytes_, bytes = message_bytes(payload_bytes);
  const bool wraps = start + bytes > ring_bytes_;
  if (wraps && !rma_.is_neighbour(peer))
    push(peer, region_of(rma_.control.rank()), region_of(peer), piece(start, kHeaderBytes));
  to.last_ticket = post(peer, offsetof(Counters, produced), to.produced += bytes,
                        wraps ? piece(0, bytes - kHeaderBytes) : piece(start, bytes));
}

void MessageRings::put(int peer, RegionId source, std::size_t source_offset, RegionId target, std::size_t target_offset,
                       std::size_t bytes) {
  peers_[peer].last_ticket =
      push(peer, source, target, {.source = source_offset, .target = target_offset, .bytes = bytes});
}

MessageRings::Ticket MessageRings::post(int peer, std::size_t counter, std::uint64_t value, Request request) {
  const PeerRegion& inbox = inboxes_.of(peer);
  request.signal = rma_.control.rank() * sizeof(Counters) + counter;
  request.value = value;
  if (!rma_.is_neighbour(peer)) return push(peer, region_of(rma_.control.rank()), region_of(peer), request);
  store_release(reinterpret_cast<std::uint64_t*>(inbox.data() + request.signal), value);
  return 0;
}

MessageRings::Ticket MessageRings::push(int peer, RegionId source, RegionId target, Request request) {
  const bool waits_for_credit = source == region_of(rma_.control.rank());
  request.route = rma_.route({peer, source, target, region_of(peer), waits_for_credit});
  rma_.network()->wake();
  const Ticket ticket = rma_.host_queue().push(request, rma_.resources.context().watch, peer);
  if (ticket == 0) rma_.fault.check();
  return ticket;
}

bool MessageRings::has_left(Ticket ticket) const {
  return ticket == 0 || load_acquire(&rma_.host_queue().ring->slots[ticket % ProxyQueue::kSlots].done) >= ticket;
}

std::optional<MessageRings::Message> MessageRings::next_from(int peer) const {
  const std::uint64_t consumed = peers_[peer].consumed, waiting = load_acquire(&counters_of(peer).produced) - consumed;
  if (waiting == 0) return {};
  if (waiting % kHeaderBytes != 0 || waiting > ring_bytes_)
    fail(ncclRemoteError, "{} sent a garbled one-sided request", rma_.control.describe(peer));
  return message_at(inboxes_.own()->data() + ring_offset(peer), consumed, waiting);
}

/// The credit that is held back is less than a payload, so the sender always gets room for one.
void MessageRings::consume(int peer, std::size_t payload_bytes) {
  Peer& from = peers_[peer];
  from.consumed += message_bytes(payload_bytes);
  if (from.consumed - from.credited >= ring_bytes_ / kPayloadsInFlight)
    post(peer, offsetof(Counters, consumed), from.credited = from.consumed);
}

}  // namespace tutti
