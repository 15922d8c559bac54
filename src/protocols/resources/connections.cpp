#include "protocols/resources/connections.hpp"

#include <algorithm>
#include <bit>

namespace tutti {
namespace {

using Members = Hierarchy::Members;

PacketMesh connect_packets(const Resources& resources, bool lines, int level, const Members& clique) {
  const MemoryPlan& plan = resources.plan;
  const int wire_bytes = lines ? LinePackets::kWireBytes : NarrowPackets::kWireBytes;
  const int depth =
      plan.has_levels ? 1 : batch_depth(lines ? ProtocolKind::Line : ProtocolKind::Packet, clique.clique().ranks);
  const auto inbox_of = [&](int rank) {
    return resources.memory.of(rank) + plan.shared.packets + level * plan.packet_bytes;
  };
  PacketMesh mesh{.inbox = inbox_of(resources.control.rank()),
                  .rounds = resources.workspace->at<std::uint64_t>(plan.local.packet_rounds) +
                            std::ptrdiff_t{level} * plan.limit.all_warps(),
                  .channels_per_block = plan.packet_limit(lines).warps,
                  .clique = clique.clique()};
  clique.each_other([&](int other, int peer, int place_there) {
    mesh.outbox[other] = inbox_of(peer) + std::ptrdiff_t{place_there} * depth * wire_bytes;
    mesh.token_outbox[other] = inbox_of(peer) + PacketMesh::token_offset(place_there, wire_bytes);
    mesh.ranks[other] = peer;
  });
  return mesh;
}

EagerMesh connect_eager(const Resources& resources, const Members& clique) {
  const MemoryPlan& plan = resources.plan;
  const Blocks limit = plan.eager_limit();
  const int depth = batch_depth(ProtocolKind::Eager, clique.clique().ranks);
  const auto inbox_of = [&](int rank) { return resources.memory.of(rank) + plan.shared.eager; };
  const auto credits_of = [&](int rank) {
    return reinterpret_cast<std::uint64_t*>(resources.memory.of(rank) + plan.shared.eager_credits);
  };
  EagerMesh mesh{
      .inbox = inbox_of(resources.control.rank()),
      .credits = credits_of(resources.control.rank()),
      .rounds = resources.workspace->at<std::uint64_t>(plan.local.eager_rounds),
      .known_credits = resources.workspace->at<std::uint64_t>(plan.local.known_credits),
      .channels_per_block = limit.warps,
      .buffers_per_channel = static_cast<int>(std::bit_floor<unsigned>(EagerMesh::kBuffers / limit.all_warps())),
      .clique = clique.clique()};
  clique.each_other([&](int other, int peer, std::ptrdiff_t place_there) {
    mesh.outbox[other] = inbox_of(peer) + place_there * EagerMesh::sender_bytes(depth);
    mesh.credit_out[other] = credits_of(peer) + place_there * EagerMesh::kCreditWords;
  });
  return mesh;
}

StagedMesh connect_staged(Resources& resources, int level, const Members& clique) {
  const MemoryPlan& plan = resources.plan;
  StagedMesh mesh{.rounds = resources.workspace->at<std::uint64_t>(plan.local.staged_rounds) +
                            std::ptrdiff_t{level} * plan.limit.count,
                  .slot_bytes = static_cast<std::uint32_t>(plan.staged.slot_bytes(level)),
                  .clique = clique.clique()};
  const auto in_host = [&](int other) -> BoxOffsets {
    return {plan.shared.staged + plan.staged.box_offset(level, other),
            plan.shared.staged_semaphores + plan.staged_semaphores_offset(level, other)};
  };
  clique.each_other([&](int other, int peer, int place_there) {
    RemoteMemory* const remote = resources.remote.get();
    mesh.connector[other] =
        resources.topology.is_neighbour(peer)
            ? resources.neighbour_connector(peer, in_host(other), in_host(place_there))
            : remote->connector(peer, remote->level_offsets(level, other), remote->level_offsets(level, place_there));
  });
  return mesh;
}

/// `box_offset(other)` is where a member keeps the box that `other` writes.
template <class BoxOffset>
HubMesh connect_hubs(const Resources& resources, const StagedMesh& staged, const BoxOffset& box_offset) {
  const PeerMemory& memory = resources.memory;
  const Clique clique = staged.clique;
  HubMesh mesh{staged};
  unsigned hubs = 0;
  for (const int hub : memory.links().hubs_of(clique.rank)) hubs |= hub == clique.rank ? 0 : 1U << clique.other_of(hub);
  mesh.hubs = Others(hubs);
  for (int other = 0; other < clique.ranks - 1; ++other) {
    const int sender = clique.rank_of(other), hub = memory.links().hubs_of(sender)[clique.rank];
    mesh.shared_inbox[other] =
        memory.of(hub, memory.place_for(sender)) + box_offset(Clique{hub, clique.ranks}.other_of(sender));
  }
  return mesh;
}

BroadcastMesh connect_broadcasts(const Resources& resources, const Members& clique) {
  const MemoryPlan& plan = resources.plan;
  const auto offsets = [&](std::size_t other) -> BoxOffsets {
    return {plan.shared.broadcasts + other * BroadcastMesh::kBoxBytes,
            plan.shared.broadcast_semaphores + other * BroadcastMesh::kSemaphores * sizeof(std::uint64_t)};
  };
  StagedMesh mesh{.clique = clique.clique()};
  clique.each_other([&](int other, int peer, int place_there) {
    mesh.connector[other] = resources.neighbour_connector(peer, offsets(other), offsets(place_there));
  });
  return {connect_hubs(resources, mesh, [&](int other) { return offsets(other).box; }),
          resources.workspace->at<BroadcastMesh::Cursor>(plan.local.broadcast_cursors)};
}

DirectMesh connect_direct(const Resources& resources, const Members& clique) {
  const MemoryPlan& plan = resources.plan;
  DirectMesh mesh{.rounds = resources.workspace->at<std::uint64_t>(plan.local.direct_rounds),
                  .clique = clique.clique()};
  for (int member = 0; member < mesh.clique.ranks; ++member) {
    mesh.ranks[member] = clique.members[member].rank;
    mesh.semaphores[member] =
        reinterpret_cast<std::uint64_t*>(resources.memory.of(mesh.ranks[member]) + plan.shared.direct_semaphores);
  }
  return mesh;
}

HierarchyView connect_levels(Resources& resources, bool lines, const std::vector<Members>& cliques) {
  const MemoryPlan& plan = resources.plan;
  const std::vector<std::int32_t>& rank_at = resources.hierarchy.rank_at();
  HierarchyView view = resources.hierarchy.view_of(resources.control.rank());
  view.least_slice_bytes = plan.staged.least_slice_bytes();
  view.carry_bytes = plan.staged.slot_bytes(0);
  view.carries = resources.workspace->at(plan.local.carries);
  if (plan.trees.exists())
    view.trees = {resources.remote->trees(), resources.remote->trees_offset(),
                  resources.workspace->at<std::uint64_t>(plan.local.multitree_tiles)};
  plan.trees.describe(view);
  if (!resources.hierarchy.is_in_rank_order()) {
    auto* const table = resources.workspace->at<std::int32_t>(plan.local.rank_at);
    resources.device.copy(table, rank_at.data(), rank_at.size() * sizeof *table);
    view.rank_at = table;
  }
  for (int number = 0; number < view.levels; ++number) {
    Level& level = view.level[number];
    level.staged = connect_staged(resources, number, cliques[number]);
    level.has_packets = number < plan.packet_levels;
    if (level.has_packets) level.packets = connect_packets(resources, lines, number, cliques[number]);
  }
  return view;
}

}  // namespace

Connections::Connections(Resources& resources, bool lines, Fault& fault)
    : resources(resources), rings(resources, fault), mailboxes(resources) {
  if (resources.plan.shared.bytes == 0) return;
  const std::vector<Members> cliques = resources.hierarchy.cliques_of(resources.control.rank());
  packets = connect_packets(resources, lines, 0, cliques[0]);
  staged = connect_staged(resources, 0, cliques[0]);
  direct = connect_direct(resources, cliques[0]);
  if (!resources.plan.has_levels) {
    eager = connect_eager(resources, cliques[0]);
    hub = connect_hubs(resources, staged, [&](int other) {
      return resources.plan.shared.staged + resources.plan.staged.box_offset(0, other);
    });
    broadcasts = connect_broadcasts(resources, cliques[0]);
    return;
  }
  const HierarchyView levels = connect_levels(resources, lines, cliques);
  auto* const uploaded = resources.workspace->at<HierarchyView>(resources.plan.local.hierarchy_view);
  resources.device.copy(uploaded, &levels, sizeof levels);
  view = uploaded;
  level_one = levels.level[1];
  view_bytes = static_cast<int>(offsetof(HierarchyView, level) + levels.levels * sizeof(Level));
}

}  // namespace tutti
