// Who sends what to whom as one chunk of a call goes up the levels, where each clique splits it among its owners, and
// down again, where the owners hand their slices back.
//
// That is an all-reduce. The other collectives are the same walk with most messages left empty: a member sends only
// what the ranks below it have, and is sent only what they want.
#pragma once
#include "protocols/hierarchy_view.hpp"

namespace tutti {

/// A call, and how it is cut.
struct LevelsCall {
  Call call;
  Chunking chunking;
  int root_position;
};

/// One exchange within a clique.
struct Phase {
  int height;
  bool up;
};

/// The same piece of some consecutive shards of a message. Its ranges count bytes of the pieces laid end to end.
struct Chunk {
  std::int64_t offset;  ///< Of the piece in each shard.
  int piece;
  Range shards;

  TUTTI_HD int pitch() const { return round_up(piece, kSliceUnit); }
  TUTTI_HD Range whole() const { return {0, shards.size() * pitch()}; }

  TUTTI_HD Range bytes_of(Range some_shards) const {
    const Range present = some_shards.within(shards);
    if (present.size() == 0) return {};
    return {(present.begin - shards.begin) * pitch(), (present.end - shards.begin) * pitch()};
  }

  TUTTI_HD Range shards_in(Range bytes) const {
    return {shards.begin + bytes.begin / pitch(), shards.begin + bytes.end / pitch()};
  }
};

class Schedule {
 public:
  TUTTI_HD Schedule(const HierarchyView& view, const LevelsCall& levels_call, int ranks, std::int64_t index)
      : view_(view), levels_call_(levels_call), ranks_(ranks) {
    const Chunking& chunking = levels_call.chunking;
    const int runs = divide_up(chunking.shards, chunking.chunk_shards);
    const int first = static_cast<int>(index % runs) * chunking.chunk_shards;
    chunk_.offset = index / runs * chunking.piece_bytes;
    chunk_.piece =
        static_cast<int>(lesser<std::int64_t>(chunking.piece_bytes, levels_call.call.bytes() - chunk_.offset));
    chunk_.shards = {first, lesser(first + chunking.chunk_shards, chunking.shards)};
  }

  TUTTI_HD static int phases(const HierarchyView& view) { return 2 * view.levels; }
  TUTTI_HD static Phase phase(const HierarchyView& view, int number) {
    return {lesser(number, phases(view) - 1 - number), number < view.levels};
  }

  TUTTI_HD const Chunk& chunk() const { return chunk_; }
  TUTTI_HD Range input() const { return held_by({view_.position, view_.position + 1}); }
  TUTTI_HD Range output() const { return wanted_by({view_.position, view_.position + 1}); }

  /// The whole clique gets the same answer.
  TUTTI_HD bool takes(Phase phase) const {
    return (phase.up || !swaps(phase.height)) && share_at(phase.height).size() > 0;
  }

  /// What member `from` sends member `to`.
  TUTTI_HD Range message(Phase phase, int from, int to) const {
    const Level& level = view_.level[phase.height];
    const Range share = share_at(phase.height), held = held_by(level.below[from]), wanted = wanted_by(level.below[to]);
    if (swaps(phase.height)) return share.within(held).within(wanted);
    return share.slice(phase.up ? to : from, owners(phase.height)).within(phase.up ? held : wanted);
  }

 private:
  TUTTI_HD Kind kind() const { return levels_call_.call.signature.kind; }
  TUTTI_HD int owners(int height) const { return levels_call_.chunking.undivided ? 1 : view_.level[height].owners; }
  TUTTI_HD bool swaps(int height) const { return height == view_.top && levels_call_.chunking.swap_at_top; }

  TUTTI_HD Range held_by(Range positions) const {
    if (kind() == Kind::AllToAll) return chunk_.bytes_of({positions.begin * ranks_, positions.end * ranks_});
    if (gathers(kind())) return chunk_.bytes_of(positions);
    return !from_root(kind()) || positions.has(levels_call_.root_position) ? chunk_.whole() : Range{};
  }

  /// An all-to-all gathers every rank's whole input, which is worth it only when that is small.
  TUTTI_HD Range wanted_by(Range positions) const {
    if (scatters(kind()) && kind() != Kind::AllToAll) return chunk_.bytes_of(positions);
    return !to_root(kind()) || positions.has(levels_call_.root_position) ? chunk_.whole() : Range{};
  }

  /// The part of the chunk that this rank brings to level `height`.
  TUTTI_HD Range share_at(int height) const {
    Range share = chunk_.whole();
    TUTTI_NO_UNROLL
    for (int i = 0; i < height; ++i) share = share.slice(view_.level[i].index, owners(i));
    return share;
  }

  const HierarchyView& view_;
  const LevelsCall& levels_call_;
  int ranks_;
  Chunk chunk_;
};

}  // namespace tutti
