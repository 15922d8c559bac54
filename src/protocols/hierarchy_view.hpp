// What a kernel knows about this rank's place in the hierarchy. See resources/hierarchy.hpp.
#pragma once
#include "protocols/packet.hpp"
#include "protocols/staged.hpp"

namespace tutti {

/// Slices start at multiples of this, so that no element is split.
inline constexpr int kSliceUnit = 16;

/// A stretch that starts and ends at such multiples. Saying so leaves the compiler only the fast path.
template <class Format>
TUTTI_HD Rows<Format> aligned_rows(const std::byte* start, int bytes) {
  return {static_cast<const std::byte*>(__builtin_assume_aligned(start, kSliceUnit)), bytes & (kMaxSpan - kSliceUnit)};
}

/// Bytes of a tile, or positions in the hierarchy.
struct Range {
  int begin = 0;
  int end = 0;

  TUTTI_HD int size() const { return greater(end - begin, 0); }
  TUTTI_HD bool has(int value) const { return begin <= value && value < end; }
  TUTTI_HD Range within(Range other) const { return {greater(begin, other.begin), lesser(end, other.end)}; }

  /// One of the consecutive stretches of `length` into which it is cut. Empty past the last.
  TUTTI_HD Range cut(int index, int length) const {
    return Range{begin + index * length, begin + (index + 1) * length}.within(*this);
  }
};

/// How long the slices of `bytes` are among `owners`. Rather than make them shorter than `least`, it uses fewer owners.
TUTTI_HD constexpr int slice_length(int bytes, int owners, int least) {
  return round_up(divide_up(bytes, greater(lesser(bytes / least, owners), 1)), kSliceUnit);
}

/// The multitree protocol's memory, which the network reads and writes. See multitree.hpp.
///
/// A member sends tile n only after it has had the result of tile n - lag. So an inbox needs `lag` buffers, and an
/// owner that receives tile n knows that it need not send that result again. By then it is filling tile n + 2.
/// That is level 1. Above it a tile's result is back within one tile's time, which leaves more to spare.
struct MultiTreeMesh {
  std::byte* memory;     ///< Carry buffers, [channel][buffer], and then each level's inboxes, [other][buffer].
  std::uint64_t offset;  ///< Of that in the connectors' routes, on every rank.
  std::uint64_t* tiles;  ///< How many each channel has carried.
  int channels;
  int tile_bytes;  ///< The most that a rank carries of a tile.

  /// How many tiles after it starts to fill one a channel starts to drain it.
  TUTTI_HD static constexpr int lag(int top) { return top > 1 ? 4 : 3; }
  TUTTI_HD static constexpr int carry_buffers(int top) { return lag(top) + 2; }
};

/// This rank's clique at one level.
struct Level {
  StagedMesh staged;
  PacketMesh packets;      ///< Only if `has_packets`.
  Range below[kMaxPeers];  ///< The positions that each member stands for.
  int owners;              ///< The first few members. The others go no higher.
  int tree_inboxes;        ///< Their offset in MultiTreeMesh::memory.
  int tree_slice_bytes;    ///< What an owner takes of all the channels' tiles.
  bool has_packets;

  TUTTI_HD Clique clique() const { return staged.clique; }
};

/// In device memory.
struct HierarchyView {
  static constexpr int kMaxLevels = 8;

  int ranks;
  int levels;             ///< How many this rank takes part in.
  int top;                ///< The hierarchy's highest level.
  int least_slice_bytes;  ///< See slice_length.
  int carry_bytes;        ///< Of one carry buffer.
  std::byte* carries;     ///< [channel][buffer]. An owner's slice of a tile stays in one while it is above level 0.
  const std::int32_t* rank_at;  ///< By position. Null if every rank's position is its number.
  MultiTreeMesh trees;
  Level level[kMaxLevels];

  /// As many as the tiles that can be above level 0 at once.
  TUTTI_HD static constexpr int carry_buffers(int top) { return 2 * top + 1; }
  TUTTI_HD int rank_of(int position) const { return rank_at != nullptr ? rank_at[position] : position; }
};

}  // namespace tutti
