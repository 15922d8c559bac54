#include "comm/rings.hpp"

namespace tutti {

Rings::Rings(Fabric& fabric, Fault& fault)
    : fabric_(fabric),
      fault_(fault),
      transfer_kernel_(fabric.device.kernel(transfers_module, "transfers")),
      line_transfer_kernel_(fabric.device.kernel(transfers_module, "line_transfers")),
      gate_kernel_(fabric.device.kernel(transfers_module, "gate")),
      upload_kernel_(fabric.device.kernel(transfers_module, "upload")) {
  if (!fabric_.remote) return;
  fabric_.control.serve(Topic::Ring, [this](int from, const Bytes& request) {
    return to_bytes(complete(from, from_bytes<Offer>(request)));
  });
}

Rings::~Rings() { fabric_.control.serve(Topic::Ring, {}); }

/// The caller holds the lock.
Rings::Pair& Rings::reserve(int peer, int set) {
  std::map<int, Pair>& pairs = remote_[set];
  if (!pairs.contains(peer) && std::ssize(pairs) == fabric_.plan.network_rings)
    fail(ncclInvalidUsage,
         "rank {} already exchanges sends and receives with {} ranks on other hosts; raise TUTTI_MAX_NET_PEERS",
         fabric_.control.rank(), pairs.size());
  return pairs.try_emplace(peer, Pair{set * fabric_.plan.network_rings + static_cast<int>(pairs.size())}).first->second;
}

int Rings::complete(int peer, Offer theirs) {
  const MemoryPlan& plan = fabric_.plan;
  if (theirs.ring < 0 || theirs.ring >= plan.all_network_rings() || theirs.ring / plan.network_rings != theirs.set)
    fail(ncclRemoteError, "{} named ring {}, which does not exist", fabric_.control.describe(peer), theirs.ring);
  const std::lock_guard lock(mutex_);
  Pair& pair = reserve(peer, theirs.set);
  RemoteMemory& remote = *fabric_.remote;
  if (!pair.channel) pair.channel = remote.channel(peer, remote.ring_berth(pair.ring), remote.ring_berth(theirs.ring));
  return pair.ring;
}

void Rings::connect(int peer, RingSet set) {
  if (fabric_.topology.is_neighbour(peer)) return;
  const auto known = [&] {
    const std::lock_guard lock(mutex_);
    return reserve(peer, static_cast<int>(set));
  };
  const Pair pair = known();
  if (pair.channel) return;
  try {
    const Offer ours{static_cast<int>(set), pair.ring};
    complete(peer, {ours.set, from_bytes<int>(fabric_.control.request(peer, Topic::Ring, to_bytes(ours), fault_))});
  } catch (const Error& error) {
    if (known().channel) return;  // The peer asked first, and may since have sent its message and left.
    if (error.code() == ncclRemoteError) fault_.raise(error);
    throw;
  }
}

Stream Rings::neighbour_stream(int peer, int set) const {
  const MemoryPlan& plan = fabric_.plan;
  const int neighbours = static_cast<int>(fabric_.topology.neighbours.size());
  const auto berth = [&](int owner, int sender) -> Fabric::Berth {
    const std::size_t semaphores = sizeof(std::uint64_t) * RingShape::kSemaphoresPerLane * plan.ring_lanes;
    return {
        plan.shared.rings + (set * (neighbours - 1) + Seating{owner, neighbours}.other_of(sender)) * plan.ring_bytes,
        plan.shared.ring_semaphores + (set * neighbours + sender) * semaphores};
  };
  const int ours = fabric_.topology.neighbour_index(fabric_.control.rank()),
            theirs = fabric_.topology.neighbour_index(peer);
  return {.channel = fabric_.neighbour_channel(peer, berth(ours, theirs), berth(theirs, ours)),
          .cursors = fabric_.workspace->at<Cursor>(plan.local.neighbour_cursors) +
                     std::ptrdiff_t{2} * (set * neighbours + theirs) * plan.ring_lanes,
          .shape = plan.neighbour_ring(fabric_.lines)};
}

Stream Rings::stream(int peer, Direction direction, RingSet set) const {
  const MemoryPlan& plan = fabric_.plan;
  Stream stream{.channel = {.peer = peer}, .shape = plan.neighbour_ring(fabric_.lines)};
  if (!fabric_.topology.is_neighbour(peer)) {
    const std::lock_guard lock(mutex_);
    const Pair& pair = remote_[static_cast<int>(set)].at(peer);
    stream = {.channel = pair.channel.value(),
              .cursors = fabric_.workspace->at<Cursor>(plan.local.network_cursors) +
                         std::ptrdiff_t{2} * pair.ring * plan.network_ring.lanes,
              .shape = plan.network_ring};
  } else if (direction != Direction::Self) {
    stream = neighbour_stream(peer, static_cast<int>(set));
  }
  if (direction == Direction::Receive) stream.cursors += stream.shape.lanes;
  stream.direction = direction;
  return stream;
}

}  // namespace tutti
