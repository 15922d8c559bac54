#include "protocols/resources/rings.hpp"

#include <algorithm>
#include <deque>

#include "base/log.hpp"

namespace tutti {
namespace {

constexpr std::size_t kMostRequestsAtOnce = 32;

}  // namespace

Rings::Rings(Resources& resources, Fault& fault) : resources_(resources), fault_(fault) {
  if (!resources_.remote) return;
  resources_.control.serve(Topic::Ring, [this](int from, const Bytes& request) {
    const auto theirs = from_bytes<Offer>(request);
    if (theirs.set >= kRingSets)
      fail(ncclRemoteError, "{} named a ring that does not exist", resources_.control.describe(from));
    const auto set = static_cast<RingSet>(theirs.set);
    const Offer ours = offer_to(from, set);
    settle(from, set, theirs);
    return to_bytes(ours);
  });
}

Rings::~Rings() { resources_.control.serve(Topic::Ring, {}); }

bool Rings::wants_bulk(const Signature& transfer, RingSet set) const {
  return set == RingSet::Sends && resources_.plan.network_rings.is_bulk(static_cast<std::int64_t>(transfer.bytes)) &&
         !resources_.topology.is_neighbour(transfer.peer);
}

RingSet Rings::set_for(const Signature& transfer, RingSet set) const {
  if (!wants_bulk(transfer, set)) return set;
  const std::lock_guard lock(mutex_);
  return remote_[static_cast<int>(RingSet::Bulk)].pairs.at(transfer.peer).connector ? RingSet::Bulk : set;
}

void Rings::connect(std::span<const Call> transfers, RingSet set) {
  if (!resources_.remote) return;
  const auto connect_if = [&](RingSet wanted, const auto& needs_it) {
    std::vector<int> peers;
    for (const Call& call : transfers) {
      const int peer = call.signature.peer;
      if (!resources_.topology.is_neighbour(peer) && needs_it(call.signature) && needs_request(peer, wanted))
        peers.push_back(peer);
    }
    connect_peers(std::move(peers), wanted);
  };
  connect_if(RingSet::Bulk, [&](const Signature& transfer) { return wants_bulk(transfer, set); });
  connect_if(set, [&](const Signature& transfer) { return set_for(transfer, set) == set; });
}

void Rings::connect_peers(std::vector<int> peers, RingSet set) {
  // Each rank starts behind itself, so that in an all-to-all they do not all ask the same peer.
  Control& control = resources_.control;
  std::ranges::sort(peers, {}, [&](int peer) { return std::pair(peer < control.rank(), peer); });
  peers.erase(std::unique(peers.begin(), peers.end()), peers.end());

  std::deque<std::pair<int, Control::PendingAnswer>> asked;
  const auto await_oldest = [&] {
    const auto& [peer, answer] = asked.front();
    try {
      settle(peer, set, from_bytes<Offer>(answer(fault_)));
    } catch (const Error& error) {
      if (!is_settled(peer, set)) {  // Or the peer asked first, and may since have sent its message and left.
        if (error.code() == ncclRemoteError) fault_.raise(error);
        throw;
      }
    }
    const std::lock_guard lock(mutex_);
    remote_[static_cast<int>(set)].pairs.at(peer).was_asked = true;
    asked.pop_front();
  };
  for (const int peer : peers) {
    if (!needs_request(peer, set)) continue;
    asked.emplace_back(peer, control.start_request(peer, Topic::Ring, to_bytes(offer_to(peer, set))));
    if (asked.size() == kMostRequestsAtOnce) await_oldest();
  }
  while (!asked.empty()) await_oldest();
}

bool Rings::is_settled(int peer, RingSet set) const {
  const std::lock_guard lock(mutex_);
  const std::map<int, Pair>& pairs = remote_[static_cast<int>(set)].pairs;
  const auto found = pairs.find(peer);
  return found != pairs.end() && found->second.is_settled;
}

/// A fabric handle does not keep its memory. So a rank that might send and then leave must first learn that the peer
/// has mapped its ring, which an answer shows.
bool Rings::needs_request(int peer, RingSet set) const {
  if (!is_settled(peer, set)) return true;
  const std::lock_guard lock(mutex_);
  return resources_.is_domain_peer(peer) && !remote_[static_cast<int>(set)].pairs.at(peer).was_asked;
}

Rings::Offer Rings::offer_to(int peer, RingSet set) {
  const std::lock_guard lock(mutex_);
  std::map<int, Pair>& pairs = remote_[static_cast<int>(set)].pairs;
  if (!pairs.contains(peer)) pairs.emplace(peer, Pair{take_ring(set, peer)});
  const std::optional<OwnRing>& own = pairs.at(peer).own;
  return {static_cast<std::uint32_t>(set), own ? 1U : 0U, own ? own->end.named : RemoteMemory::End{}};
}

/// The caller holds the lock.
std::optional<Rings::OwnRing> Rings::take_ring(RingSet set, int peer) {
  Set& all = remote_[static_cast<int>(set)];
  const bool for_domain = resources_.is_domain_peer(peer);
  if (const auto spare = std::ranges::find(all.declined, for_domain, &OwnRing::is_for_domain);
      spare != all.declined.end()) {
    const OwnRing ring = *spare;
    all.declined.erase(spare);
    return ring;
  }
  const bool is_full = all.rings == resources_.plan.network_rings.count(set);
  if (is_full && set == RingSet::Bulk) return {};
  if (is_full)
    fail(ncclInvalidUsage,
         "rank {} already exchanges sends and receives with {} ranks on other hosts; raise TUTTI_MAX_NET_PEERS",
         resources_.control.rank(), all.rings);
  try {
    const RemoteMemory::OwnEnd end = resources_.remote->add_ring(set, all.rings, peer);
    return OwnRing{all.rings++, end, for_domain};
  } catch (const Error& error) {
    if (set != RingSet::Bulk) throw;
    log::alert_once(text("large sends to other hosts will be slow, for want of a buffer: {}", error.what()));
    return {};
  }
}

void Rings::settle(int peer, RingSet set, const Offer& theirs) {
  const std::lock_guard lock(mutex_);
  Set& all = remote_[static_cast<int>(set)];
  Pair& pair = all.pairs.at(peer);
  if (pair.is_settled) return;
  if (pair.own && theirs.has_ring != 0) {
    pair.connector = resources_.remote->connector(peer, pair.own->end, theirs.end);
  } else if (pair.own) {
    all.declined.push_back(*pair.own);
    pair.own.reset();
  }
  pair.is_settled = true;
}

P2pQueue Rings::neighbour_queue(int peer, int set) const {
  const MemoryPlan& plan = resources_.plan;
  const int neighbours = static_cast<int>(resources_.topology.neighbours.size());
  const auto offsets = [&](int owner, int sender) -> BoxOffsets {
    const std::size_t semaphores = sizeof(std::uint64_t) * RingShape::kSemaphoresPerChannel * plan.ring_channels;
    return {plan.shared.rings + (set * (neighbours - 1) + Clique{owner, neighbours}.other_of(sender)) * plan.ring_bytes,
            plan.shared.ring_semaphores + (set * neighbours + sender) * semaphores};
  };
  const int ours = resources_.topology.neighbour_index(resources_.control.rank()),
            theirs = resources_.topology.neighbour_index(peer);
  return {.connector = resources_.neighbour_connector(peer, offsets(ours, theirs), offsets(theirs, ours)),
          .cursors = resources_.workspace->at<Cursor>(plan.local.neighbour_cursors) +
                     std::ptrdiff_t{2} * (set * neighbours + theirs) * plan.ring_channels,
          .shape = plan.neighbour_ring(resources_.lines)};
}

P2pQueue Rings::queue(int peer, Direction direction, RingSet set) const {
  const MemoryPlan& plan = resources_.plan;
  P2pQueue queue{.connector = {.peer = peer}, .shape = plan.neighbour_ring(resources_.lines)};
  if (!resources_.topology.is_neighbour(peer)) {
    const std::lock_guard lock(mutex_);
    const Pair& pair = remote_[static_cast<int>(set)].pairs.at(peer);
    queue = {.connector = pair.connector.value(),
             .cursors = resources_.workspace->at<Cursor>(plan.local.network_cursors) +
                        2 * plan.network_rings.first_channel(set, pair.own.value().number),
             .shape = plan.network_rings.shape(set)};
  } else if (direction != Direction::Self) {
    queue = neighbour_queue(peer, static_cast<int>(set));
  }
  if (direction == Direction::Receive) queue.cursors += queue.shape.channels;
  queue.direction = direction;
  return queue;
}

/// A FIFO may hold only one message. So it takes none that a ring could hold, whose sender could have run ahead.
bool Rings::takes_fifo(const Signature& transfer) const {
  return resources_.copy_staging && resources_.copy_staging->fifos() != nullptr &&
         transfer.bytes > resources_.plan.ring_bytes && transfer.peer != resources_.control.rank() &&
         resources_.memory.place_for(transfer.peer) == Place::Host;
}

P2pQueue Rings::fifo_queue(int peer, Direction direction) const {
  const bool sends = direction == Direction::Send;
  Fifo& fifo = resources_.copy_staging->fifos()->with(peer, sends);
  return {.connector = {.outbox = reinterpret_cast<std::byte*>(&fifo), .peer = peer},
          .cursors = resources_.workspace->at<Cursor>(resources_.plan.local.fifo_cursors) +
                     std::ptrdiff_t{2 * peer + (sends ? 0 : 1)} * Fifo::kChannels,
          .direction = direction,
          .tasks = Fifo::kChannels,
          .is_fifo = true};
}

}  // namespace tutti
