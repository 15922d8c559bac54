// What the levels kernel knows about this rank's place in the hierarchy.
#pragma once
#include "protocols/staged.hpp"

namespace tutti {

/// Slices start at multiples of this, so that no element is split.
inline constexpr int kSliceUnit = 16;

/// Bytes of a chunk, or positions in the hierarchy.
struct Range {
  int begin = 0;
  int end = 0;

  TUTTI_HD int size() const { return greater(end - begin, 0); }
  TUTTI_HD bool has(int value) const { return begin <= value && value < end; }
  TUTTI_HD Range within(Range other) const { return {greater(begin, other.begin), lesser(end, other.end)}; }

  /// Empty for an index past `count`.
  TUTTI_HD Range slice(int index, int count) const {
    const int length = round_up(divide_up(size(), count), kSliceUnit);
    return Range{begin + index * length, begin + (index + 1) * length}.within(*this);
  }
};

/// This rank's clique at one level.
struct Level {
  StagedMesh mesh;
  Range below[kMaxPeers];  ///< The positions that each member stands for.
  int index;
  int members;
  int owners;  ///< The first few members. The others go no higher.
};

/// In device memory.
struct HierarchyView {
  static constexpr int kMaxLevels = 8;

  Level level[kMaxLevels];
  int levels;                   ///< How many this rank takes part in.
  int top;                      ///< The hierarchy's highest level.
  int position;                 ///< This rank's.
  const std::int32_t* rank_at;  ///< By position.
  std::byte* workspace;         ///< A chunk for each channel.
  int chunk_bytes;
};

/// How one call is cut into chunks. A chunk holds the same piece of several ranks' shards, or of the only shard.
struct Chunking {
  int piece_bytes;   ///< A multiple of kSliceUnit.
  int shards;        ///< In the whole message: one, one a rank, or one for each pair of ranks.
  int chunk_shards;  ///< In a chunk.
  bool swap_at_top;  ///< The top clique sends everything to everyone, one step instead of two.
  bool undivided;    ///< One owner takes all of it at each level, which saves network messages.

  TUTTI_HD std::int64_t chunks(std::int64_t shard_bytes) const {
    return divide_up(shard_bytes, piece_bytes) * divide_up(shards, chunk_shards);
  }
};

}  // namespace tutti
