#include "protocols/resources/rings.hpp"

namespace tutti {

Rings::Rings(Resources& resources, Fault& fault) : resources_(resources), fault_(fault) {
  if (!resources_.remote) return;
  resources_.control.serve(Topic::Ring, [this](int from, const Bytes& request) {
    return to_bytes(complete(from, from_bytes<Offer>(request)));
  });
}

Rings::~Rings() { resources_.control.serve(Topic::Ring, {}); }

/// The caller holds the lock.
Rings::Pair& Rings::reserve(int peer, int set) {
  std::map<int, Pair>& pairs = remote_[set];
  if (!pairs.contains(peer) && std::ssize(pairs) == resources_.plan.network_rings)
    fail(ncclInvalidUsage,
         "rank {} already exchanges sends and receives with {} ranks on other hosts; raise TUTTI_MAX_NET_PEERS",
         resources_.control.rank(), pairs.size());
  return pairs.try_emplace(peer, Pair{set * resources_.plan.network_rings + static_cast<int>(pairs.size())})
      .first->second;
}

int Rings::complete(int peer, Offer theirs) {
  const MemoryPlan& plan = resources_.plan;
  if (theirs.ring < 0 || theirs.ring >= plan.all_network_rings() || theirs.ring / plan.network_rings != theirs.set)
    fail(ncclRemoteError, "{} named ring {}, which does not exist", resources_.control.describe(peer), theirs.ring);
  const std::lock_guard lock(mutex_);
  Pair& pair = reserve(peer, theirs.set);
  RemoteMemory& remote = *resources_.remote;
  if (!pair.connector)
    pair.connector = remote.connector(peer, remote.ring_offsets(pair.ring), remote.ring_offsets(theirs.ring));
  return pair.ring;
}

void Rings::connect(int peer, RingSet set) {
  if (resources_.topology.is_neighbour(peer)) return;
  const auto known = [&] {
    const std::lock_guard lock(mutex_);
    return reserve(peer, static_cast<int>(set));
  };
  const Pair pair = known();
  if (pair.connector) return;
  try {
    const Offer ours{static_cast<int>(set), pair.ring};
    complete(peer, {ours.set, from_bytes<int>(resources_.control.request(peer, Topic::Ring, to_bytes(ours), fault_))});
  } catch (const Error& error) {
    if (known().connector) return;  // The peer asked first, and may since have sent its message and left.
    if (error.code() == ncclRemoteError) fault_.raise(error);
    throw;
  }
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
    const Pair& pair = remote_[static_cast<int>(set)].at(peer);
    queue = {.connector = pair.connector.value(),
             .cursors = resources_.workspace->at<Cursor>(plan.local.network_cursors) +
                        std::ptrdiff_t{2} * pair.ring * plan.network_ring.channels,
             .shape = plan.network_ring};
  } else if (direction != Direction::Self) {
    queue = neighbour_queue(peer, static_cast<int>(set));
  }
  if (direction == Direction::Receive) queue.cursors += queue.shape.channels;
  queue.direction = direction;
  return queue;
}

}  // namespace tutti
