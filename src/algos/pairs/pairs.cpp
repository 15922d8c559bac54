// Sends and receives, through the rings that each pair of ranks has. Across levels, a large all-to-all, gather or
// scatter has nothing to gain from the hierarchy, and goes the same way.
#include "algos/levels/plan.hpp"
#include "algos/pairs/transfer_launch.hpp"

namespace tutti {
namespace {

std::vector<Call> as_transfers(const Call& call, Clique all) {
  const Signature& whole = call.signature;
  const auto goes = [&](int from, int to) {
    return (!from_root(whole.kind) || from == whole.peer) && (!to_root(whole.kind) || to == whole.peer);
  };
  std::vector<Call> transfers;
  for (int peer = 0; peer < all.ranks; ++peer) {
    if (goes(all.rank, peer))
      transfers.push_back(
          {call.send + peer * call.send_stride(), nullptr, {whole.bytes, peer, Kind::Send, whole.type}});
    if (goes(peer, all.rank))
      transfers.push_back(
          {nullptr, call.recv + peer * call.recv_stride(), {whole.bytes, peer, Kind::Recv, whole.type}});
  }
  return transfers;
}

std::vector<Call> as_transfers(const PlannedCall& collective, const Connections& connections) {
  const Context& context = connections.resources.context();
  return as_transfers(collective.work.call, {context.rank, context.ranks});
}

void connect_collective(std::span<const PlannedCall> calls, Connections& connections) {
  connect_transfers(connections, as_transfers(calls[0], connections), RingSet::Collectives);
}

void enqueue_collective(std::span<const PlannedCall> calls, Connections& connections, Launcher& launcher) {
  TransferLaunch launch(connections, as_transfers(calls[0], connections), RingSet::Collectives,
                        calls[0].plan.blocks.count);
  launch.log(calls[0].work.call.signature);
  launch.launch(launcher);
}

void connect_sends(std::span<const PlannedCall> calls, Connections& connections) {
  connect_transfers(connections, calls_of(calls), RingSet::Sends);
}

void enqueue_sends(std::span<const PlannedCall> calls, Connections& connections, Launcher& launcher) {
  TransferLaunch(connections, calls_of(calls), RingSet::Sends).launch(launcher);
}

Load load_of(double bytes, int peers_in_host, int remote_peers, int blocks) {
  return {.packet_hops = remote_peers == 0 ? 1 : 0,
          .network_hops = remote_peers == 0 ? 0 : 1,
          .blocks = blocks,
          .link_bytes = bytes * peers_in_host,
          .network_bytes = bytes * remote_peers,
          .network_messages = static_cast<double>(remote_peers),
          .block_bytes = bytes * (peers_in_host + remote_peers)};
}

/// A small call does without, where its peers could use up the rings that sends to other hosts need.
bool suits_collective(const PlanRequest& request, const Cliques& cliques) {
  const bool is_personal =
      request.kind == Kind::AllToAll || request.kind == Kind::Gather || request.kind == Kind::Scatter;
  const bool has_ring_for_all =
      cliques.hosts == 1 || cliques.memory.network_rings.count(RingSet::Collectives) >= cliques.ranks() - 1;
  return is_personal && cliques.memory.has_levels && (has_ring_for_all || !is_worth_relaying(request, cliques));
}

}  // namespace

std::optional<Plan> plan_pairs(const PlanRequest& request, const Cliques& cliques) {
  const Blocks blocks = cliques.memory.limit.capped(request.max_blocks);
  const auto bytes = static_cast<double>(request.bytes);
  if (is_transfer(request.kind) && cliques.ranks() > 1) {
    const int remote = request.is_remote ? 1 : 0;
    return Plan{.enqueue = enqueue_sends,
                .enqueue_together = enqueue_sends,
                .prepare = connect_sends,
                .blocks = blocks,
                .load = load_of(bytes, 1 - remote, remote, blocks.count)};
  }
  if (!suits_collective(request, cliques)) return {};
  const int in_host = cliques.ranks() / cliques.hosts;
  return Plan{.enqueue = enqueue_collective,
              .prepare = connect_collective,
              .blocks = blocks,
              .load = load_of(bytes, in_host - 1, cliques.ranks() - in_host, blocks.count)};
}

}  // namespace tutti
