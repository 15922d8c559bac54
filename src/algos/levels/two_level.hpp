// The kernel for a line-one-shot all-reduce over two levels of equal cliques, which has none of the general one's
// bookkeeping. It is two-shot within each clique, with one shot between the owners of the same slice in the middle. A
// slice is one row, and stays in its warp's registers throughout.
#pragma once
#include "algos/levels/schedule.hpp"
#include "algos/sliced_tiles.hpp"
#include "protocols/poison.hpp"
#include "protocols/reducers.hpp"

namespace tutti {

/// The owners of one slice, in cliques of the same host. Each warp exchanges its own row.
class OwnersInHost {
 public:
  using Mesh = PacketMesh;
  using Team = Warp;

  TUTTI_HD OwnersInHost(const Context& context, const Mesh& mesh, const ProxyQueue& /*proxy*/, ChannelSlot slot)
      : protocol_(context, mesh, slot, {mesh.rounds[mesh.slot_of(slot)], true}) {}

  /// Replaces the batch's own row with the reduction of all owners'. The block has `rows`, of which this warp has one
  /// if `has_row`.
  template <class Reducer>
  TUTTI_HD bool all_reduce(Batch<kMaxPeers>& batch, bool has_row, int /*rows*/, const Reducer& reducer,
                           PdlTrigger& trigger) {
    if (!has_row) return true;
    const Round round = protocol_.open_round();
    protocol_.send(round, round.tell, {0, 1}, batch, /*send_own=*/true);
    protocol_.save_state();
    if (!protocol_.receive(round, round.hear, {0, 1}, batch)) return false;
    trigger.heard_from_all();
    batch.reduce(protocol_.clique(), {0, 1}, reducer);
    return true;
  }

  TUTTI_HD bool flush() const { return true; }

 private:
  PacketProtocol<LinePackets, UpTo<kMaxPeers>> protocol_;
};

/// The same across the network, where a block's rows travel as one message.
class OwnersAcrossHosts {
 public:
  using Mesh = StagedMesh;
  using Team = Block;

  TUTTI_HD OwnersAcrossHosts(const Context& context, const Mesh& mesh, const ProxyQueue& proxy, ChannelSlot slot)
      : protocol_(context, mesh, slot, {mesh.rounds[slot.index], true}), proxy_(proxy), step_{slot.warp, 1} {}

  template <class Reducer>
  TUTTI_HD bool all_reduce(Batch<kMaxPeers>& batch, bool has_row, int rows, const Reducer& reducer,
                           PdlTrigger& trigger) {
    if (rows <= 0) return true;
    const Round round = protocol_.open_round();
    protocol_.send(round, round.tell.when(has_row), step_, batch, /*send_own=*/true);
    protocol_.publish(round, proxy_, tickets_, [&](int) { return rows * kRowBytes; });
    protocol_.save_state();
    if (!protocol_.await(round)) return false;
    trigger.heard_from_all();
    protocol_.receive(round, round.hear.when(has_row), step_, batch);
    if (has_row) batch.reduce(protocol_.clique(), step_, reducer);
    return true;
  }

  TUTTI_HD bool flush() const { return protocol_.flush(proxy_, tickets_); }

 private:
  StagedProtocol<UpTo<kMaxPeers>> protocol_;
  const ProxyQueue& proxy_;
  Step step_;
  ProxyQueue::Ticket tickets_[kMaxPeers - 1]{};
};

/// One block's part. Each of its first `call.warps` warps takes one tile of SlicedTiles at a time.
template <class Owners, class Reducer>
TUTTI_HD bool two_level_all_reduce(const Context& context, const Call& call, const PacketMesh& mesh, Owners owners,
                                   ChannelSlot slot, PdlTrigger& trigger) {
  using Protocol = PacketProtocol<LinePackets, UpTo<kMaxPeers>>;
  const bool takes_part = slot.warp < call.warps;
  Protocol protocol(context, mesh, slot, Protocol::load_state(context, mesh, slot));
  const Flow flow(Kind::AllReduce, call, mesh.clique);
  const Reducer first(call, context.ranks, {.last = false}), last(call, context.ranks, {.first = false});
  SlicedTiles local(protocol, call, flow, first);

  const int tile_bytes = local.tiles().bytes, block_bytes = call.warps * tile_bytes;
  for (std::int64_t start = slot.index * block_bytes; start < call.bytes(); start += call.channels * block_bytes) {
    const Tile tile = open_tile(protocol, start + slot.warp * tile_bytes, takes_part ? local.tiles().rounds : 0);
    const int own_bytes = clamp_span(call.bytes() - start) - flow.clique.rank * LinePackets::kPayloadBytes;
    const int rows = lesser<int>(divide_up(own_bytes, tile_bytes), call.warps);
    if (takes_part) protocol.save_state();

    if (!Owners::Team::all(!takes_part || (local.scatter(tile) && local.reduce(tile, {0, 1}))) ||
        !owners.all_reduce(local.batch(), takes_part, rows, last, trigger) ||
        !Owners::Team::all(!takes_part || (local.share(tile, {0, 1}) && local.gather(tile))))
      return false;
  }
  return owners.flush();
}

template <class Mesh>
struct TwoLevelArguments {
  Context context;
  ProxyQueue proxy;
  bool has_spare_block;  ///< The first, which only logs.
  bool triggers_early;   ///< See PdlTrigger.
  Call call;
  PacketMesh local;
  Mesh upper;
};

template <class Owners, class Kinds, class Reducer>
struct TwoLevelKernel {
  using Arguments = TwoLevelArguments<typename Owners::Mesh>;

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    const Context& context = arguments.context;
    grid.once([&] { record(context, arguments.call.signature); });
    PdlTrigger trigger(grid, arguments.triggers_early, /*logger_has_no_channel=*/false);
    const ChannelSlot slot = ChannelSlot::of_block(grid, arguments.has_spare_block);
    if (!slot.exists()) trigger.heard_from_all();  // It has nobody to hear from.
    grid.pdl_wait();
    const bool completed = slot.exists() ? two_level_all_reduce<Owners, Reducer>(
                                               context, arguments.call, arguments.local,
                                               {context, arguments.upper, arguments.proxy, slot}, slot, trigger)
                                         : Warp::all(context.is_healthy());
    if (!completed) poison(context, grid.warp_group(), &arguments.call, 1);
  }
};

}  // namespace tutti
