// How a call across levels is cut. A tile is the same stretch of some consecutive shards, or of the only one.
//
//   shard 0  | owner 0 | owner 1 | ...        At level 0, each owner takes one slice of each shard's stretch. It lays
//   shard 1  | owner 0 | owner 1 | ...        them end to end in its carry buffer, on which the upper levels work.
//            |<---- a tile ----->|
#pragma once
#include "protocols/call.hpp"

namespace tutti {

struct Tiling {
  int slice_bytes;            ///< A multiple of kSliceUnit.
  std::uint8_t owners;        ///< At level 0.
  bool is_two_level;          ///< The call goes as two_level.hpp says, which deals out each tile its own way.
  std::uint16_t tile_shards;  ///< In one tile.

  /// An all-to-all goes as an all-gather of whole inputs, of which each rank keeps its own column.
  TUTTI_HD static constexpr int shards(Kind kind, int ranks) { return has_shards(kind) ? ranks : 1; }
  TUTTI_HD static constexpr std::int64_t shard_bytes(Kind kind, int ranks, std::int64_t bytes) {
    return kind == Kind::AllToAll ? bytes * ranks : bytes;
  }

  TUTTI_HD int stretch_bytes() const { return slice_bytes * owners; }
  TUTTI_HD std::int64_t tiles(Kind kind, int ranks, std::int64_t bytes) const {
    return divide_up(shard_bytes(kind, ranks, bytes), stretch_bytes()) * divide_up(shards(kind, ranks), tile_shards);
  }
};

}  // namespace tutti
