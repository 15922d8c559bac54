// One shot: every sender gives each receiver its whole shard, and the receiver reduces or lays out what it gets.
// One link crossing. A link carries one shard, so an all-reduce sends ranks - 1 times its size.
#pragma once
#include "algos/flow.hpp"
#include "algos/load.hpp"
#include "algos/tiles.hpp"

namespace tutti {

/// The phases of a tile that goes whole from each sender to each receiver.
template <class Protocol, class Reducer>
class WholeTiles {
 public:
  TUTTI_HD WholeTiles(Protocol& protocol, const Call& call, const Flow& flow, const Reducer& reducer)
      : protocol_(protocol), call_(call), flow_(flow), reducer_(reducer) {}

  TUTTI_HD Tiles tiles() const { return {call_.tile_rows * kPayload, 1}; }

  TUTTI_HD bool send(Tile tile) {
    const Round round = protocol_.round(tile.round);
    const Others to = flow_.receivers.when(flow_.sends);
    // A protocol of one step keeps this rank's own rows in hand for the next phase.
    const bool loads_own = flow_.sends && (flow_.same_for_all || Protocol::kOneStep);
    batch_.forget();
    const bool sent = protocol_.each_step(rows(tile), batch_, [&](Step step) {
      load(tile, step, loads_own, to.when(!flow_.same_for_all));
      if (!protocol_.send(round, to, step, batch_, flow_.same_for_all)) return false;
      // With a shard for each receiver, enough loads are in flight already.
      if (Protocol::kOneStep && flow_.sends && flow_.same_for_all) prefetch_next(tile);
      return true;
    });
    if (sent) protocol_.publish(round);
    return sent;
  }

  TUTTI_HD bool receive(Tile tile) {
    const Round round = protocol_.round(tile.round);
    const Others from = flow_.senders.when(flow_.receives);
    const bool keeps_own = flow_.sends && flow_.receives;
    const Rows output(call_.recv + tile.offset, left(tile), tiles().bytes, flow_.recv_stride);
    const auto output_of = [&](int rank) { return output.moved(rank * flow_.recv_stride); };
    return protocol_.await(round) && protocol_.each_step(rows(tile), batch_, [&](Step step) {
      if constexpr (!Protocol::kOneStep) load(tile, step, keeps_own, {});
      if (!protocol_.receive(round, from, step, batch_)) return false;
      if constexpr (Reducer::kReduces) {
        if (flow_.receives) batch_.reduce(flow_.clique, step, reducer_);
      } else {
        batch_.store(from, step, [&](int other) { return output_of(flow_.clique.rank_of(other)); });
      }
      if (keeps_own && (Reducer::kReduces || !flow_.in_place)) batch_.store_own(step, output_of(flow_.clique.rank));
      return true;
    });
  }

 private:
  using Rows = tutti::Rows<typename Protocol::Format>;
  static constexpr int kPayload = Protocol::Format::kPayloadBytes;

  TUTTI_HD int left(Tile tile) const { return clamp_span(call_.bytes() - tile.offset); }
  TUTTI_HD int rows(Tile tile) const { return divide_up(lesser(tiles().bytes, left(tile)), kPayload); }

  TUTTI_HD void load(Tile tile, Step step, bool own, Others others) {
    const Rows input(call_.send + tile.offset, left(tile), tiles().bytes, flow_.send_stride);
    batch_.load(flow_.clique, own, others, step, [&](int rank) { return input.moved(rank * flow_.send_stride); });
    batch_.prepare(own, others, step, reducer_);
  }

  TUTTI_HD void prefetch_next(Tile tile) const {
    const int lap_bytes = call_.channels * tiles().bytes;
    if (left(tile) > lap_bytes)
      prefetch_tile(call_.send + tile.offset + lap_bytes, lesser(left(tile) - lap_bytes, tiles().bytes));
  }

  Protocol& protocol_;
  const Call& call_;
  const Flow& flow_;
  const Reducer& reducer_;
  typename Protocol::Batch batch_;
};

struct OneShot {
  static constexpr Shape kShape = Shape::OneShot;

  template <class Protocol, class Reducer>
  TUTTI_HD static bool run(Protocol& protocol, const Call& call, const Flow& flow, const Reducer& reducer) {
    WholeTiles peers(protocol, call, flow, reducer);
    return for_each_tile(
        protocol, call, peers.tiles(),                //
        [&](Tile tile) { return peers.send(tile); },  //
        [&](Tile tile) { return peers.receive(tile); });
  }

  static constexpr bool performs(ProtocolKind /*protocol*/, Kind /*kind*/, int /*ranks*/) { return true; }
  static constexpr int slices(Kind /*kind*/, int /*ranks*/) { return 1; }

  static constexpr Load load(ProtocolKind protocol, Kind kind, int ranks, double bytes) {
    // It asks twice for an input that it sends to all: to prefetch it, or to read it again after the semaphore.
    return through_inboxes(protocol, kind, ranks, bytes, 1, bytes * (ranks - 1), scatters(kind) ? 1 : 2);
  }
};

}  // namespace tutti
