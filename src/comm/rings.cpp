#include "comm/rings.hpp"

namespace tutti {

Rings::Rings(Fabric& fabric, Fault& fault)
    : fabric_(fabric),
      fault_(fault),
      transfer_kernel_(fabric.device.kernel(transfers_module, "transfers")),
      line_transfer_kernel_(fabric.device.kernel(transfers_module, "line_transfers")),
      upload_kernel_(fabric.device.kernel(transfers_module, "upload")) {
  if (!fabric_.remote) return;
  fabric_.control.serve(Topic::Ring, [this](int from, const Bytes& request) {
    return to_bytes(complete(from, from_bytes<int>(request)));
  });
}

Rings::~Rings() { fabric_.control.serve(Topic::Ring, {}); }

/// The caller holds the lock.
Rings::Pair& Rings::reserve(int peer) {
  if (!remote_.contains(peer) && std::ssize(remote_) == fabric_.plan.network_rings)
    fail(ncclInvalidUsage,
         "rank {} already exchanges sends and receives with {} ranks on other hosts; raise TUTTI_MAX_NET_PEERS",
         fabric_.control.rank(), remote_.size());
  return remote_.try_emplace(peer, Pair{static_cast<int>(remote_.size())}).first->second;
}

int Rings::complete(int peer, int their_ring) {
  if (their_ring < 0 || their_ring >= fabric_.plan.network_rings)
    fail(ncclRemoteError, "{} named ring {}, which does not exist", fabric_.control.describe(peer), their_ring);
  const std::lock_guard lock(mutex_);
  Pair& pair = reserve(peer);
  RemoteMemory& remote = *fabric_.remote;
  if (!pair.channel) pair.channel = remote.channel(peer, remote.ring_berth(pair.ring), remote.ring_berth(their_ring));
  return pair.ring;
}

void Rings::connect(int peer) {
  if (fabric_.topology.is_neighbour(peer)) return;
  const auto known = [&] {
    const std::lock_guard lock(mutex_);
    return reserve(peer);
  };
  const Pair pair = known();
  if (pair.channel) return;
  try {
    complete(peer, from_bytes<int>(fabric_.control.request(peer, Topic::Ring, to_bytes(pair.ring), fault_)));
  } catch (const Error& error) {
    if (known().channel) return;  // The peer asked first, and may since have sent its message and left.
    if (error.code() == ncclRemoteError) fault_.raise(error);
    throw;
  }
}

Stream Rings::neighbour_stream(int peer) const {
  const MemoryPlan& plan = fabric_.plan;
  const auto berth = [&](int owner, int sender) -> Fabric::Berth {
    const std::size_t semaphores = sizeof(std::uint64_t) * RingShape::kSemaphoresPerLane * plan.ring_lanes;
    const Seating seat{owner, static_cast<int>(fabric_.topology.neighbours.size())};
    return {plan.shared.rings + seat.other_of(sender) * plan.ring_bytes,
            plan.shared.ring_semaphores + sender * semaphores};
  };
  const int ours = fabric_.topology.neighbour_index(fabric_.control.rank()),
            theirs = fabric_.topology.neighbour_index(peer);
  return {.channel = fabric_.neighbour_channel(peer, berth(ours, theirs), berth(theirs, ours)),
          .cursors = fabric_.workspace->at<Cursor>(plan.local.neighbour_cursors) +
                     std::ptrdiff_t{2} * theirs * plan.ring_lanes,
          .shape = plan.neighbour_ring(fabric_.lines)};
}

Stream Rings::stream(int peer, Direction direction) const {
  const MemoryPlan& plan = fabric_.plan;
  Stream stream{.channel = {.peer = peer}, .shape = plan.neighbour_ring(fabric_.lines)};
  if (!fabric_.topology.is_neighbour(peer)) {
    const std::lock_guard lock(mutex_);
    const Pair& pair = remote_.at(peer);
    stream = {.channel = pair.channel.value(),
              .cursors = fabric_.workspace->at<Cursor>(plan.local.network_cursors) +
                         std::ptrdiff_t{2} * pair.ring * plan.network_ring.lanes,
              .shape = plan.network_ring};
  } else if (direction != Direction::Self) {
    stream = neighbour_stream(peer);
  }
  if (direction == Direction::Receive) stream.cursors += stream.shape.lanes;
  stream.direction = direction;
  return stream;
}

}  // namespace tutti
