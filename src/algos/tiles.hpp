// A call's channels take its tiles in turn, and put each through the same phases.
#pragma once
#include "protocols/protocol.hpp"

namespace tutti {

/// The part of a message that a channel handles at a time.
struct Tile {
  std::int64_t offset;  ///< In each shard.
  std::uint64_t round;  ///< The first of its own.
};

struct Tiles {
  int bytes;   ///< Of each.
  int rounds;  ///< That each takes.
};

template <class Protocol>
TUTTI_HD Tile open_tile(Protocol& protocol, std::int64_t offset, int rounds) {
  const Tile tile{offset, protocol.rounds() + 1};
  for (int round = 0; round < rounds; ++round) protocol.open_round();
  return tile;
}

/// Runs the phases of each of the channel's tiles: `send(tile)`, which waits for nobody; `relay(tile)`, which receives
/// and sends again; and `finish(tile)`, which receives. Where the protocol allows, a tile finishes only after the next
/// has been sent, so that the links have work while the channel waits. Returns false as soon as a phase does.
template <class Protocol, class Send, class Relay, class Finish>
TUTTI_HD bool for_each_tile(Protocol& protocol, const Call& call, Tiles tiles, const Send& send, const Relay& relay,
                            const Finish& finish) {
  const int lap_bytes = call.channels * tiles.bytes;
  if constexpr (Protocol::kOverlaps) {
    for (std::int64_t offset = protocol.channel() * tiles.bytes; offset - lap_bytes < call.bytes();
         offset += lap_bytes) {
      const bool exists = offset < call.bytes();
      const Tile before{offset - lap_bytes, protocol.rounds() + 1 - tiles.rounds},
          tile = exists ? open_tile(protocol, offset, tiles.rounds) : before;
      if ((exists && !send(tile)) || (before.offset >= 0 && !finish(before)) || (exists && !relay(tile))) return false;
    }
  } else {
    for (std::int64_t offset = protocol.channel() * tiles.bytes; offset < call.bytes(); offset += lap_bytes) {
      const Tile tile = open_tile(protocol, offset, tiles.rounds);
      if (!send(tile) || !relay(tile) || !finish(tile)) return false;
    }
  }
  return true;
}

/// The same with nothing to relay.
template <class Protocol, class Send, class Finish>
TUTTI_HD bool for_each_tile(Protocol& protocol, const Call& call, Tiles tiles, const Send& send, const Finish& finish) {
  return for_each_tile(
      protocol, call, tiles, send, [](Tile) { return true; }, finish);
}

}  // namespace tutti
