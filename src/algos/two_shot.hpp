// Two shots: a reduce-scatter and then an all-gather, tile by tile. It serves all-reduce, reduce and broadcast.
// Two link crossings. No rank sends more than twice the message.
#pragma once
#include "algos/load.hpp"
#include "algos/sliced_tiles.hpp"

namespace tutti {

struct TwoShot {
  static constexpr Shape kShape = Shape::TwoShot;

  template <class Protocol, class Reducer>
  TUTTI_HD static bool run(Protocol& protocol, const Call& call, const Flow& flow, const Reducer& reducer) {
    SlicedTiles peers(protocol, call, flow, reducer);
    return for_each_tile(
        protocol, call, peers.tiles(),
        [&](Tile tile) { return peers.scatter(tile); },           // Each owner is sent its slice of the tile,
        [&](Tile tile) { return peers.reduce_and_share(tile); },  // reduces it and sends the result to all,
        [&](Tile tile) { return peers.gather(tile); });           // and they put the slices together.
  }

  static constexpr bool performs(ProtocolKind protocol, Kind kind, int ranks) {
    // Between two ranks a second shot saves no link bytes, only a staged all-reduce's second reading of its input.
    if (ranks == 2) return protocol == ProtocolKind::Staged && kind == Kind::AllReduce;
    return !has_shards(kind);
  }

  static constexpr int slices(Kind kind, int ranks) { return owners_of(kind, ranks); }

  static constexpr Load load(ProtocolKind protocol, Kind kind, int ranks, double bytes) {
    const double to_owners = bytes * (ranks - 1) / slices(kind, ranks);
    return through_inboxes(protocol, kind, ranks, bytes, 2, has_root(kind) ? to_owners : 2 * to_owners, 1);
  }
};

}  // namespace tutti
