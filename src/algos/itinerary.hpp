// Who sends what to whom as one chunk of a call goes up the levels, where each group splits it among its owners, and
// down again, where the owners hand their slices back.
//
// That is an all-reduce. The other collectives are the same walk with most messages left empty: a member sends only
// what the ranks below it have, and is sent only what they want.
#pragma once
#include "algos/ladder.hpp"

namespace tutti {

/// A call, and how it is cut.
struct Climb {
  Call call;
  Chunking chunking;
  int root_position;
};

/// One exchange within a group.
struct Leg {
  int height;
  bool up;
};

/// The same piece of some consecutive blocks of a message. Its ranges count bytes of the pieces laid end to end.
struct Chunk {
  std::int64_t offset;  ///< Of the piece in each block.
  int piece;
  Range blocks;

  TUTTI_HD int pitch() const { return round_up(piece, kSliceUnit); }
  TUTTI_HD Range whole() const { return {0, blocks.size() * pitch()}; }

  TUTTI_HD Range bytes_of(Range some_blocks) const {
    const Range present = some_blocks.within(blocks);
    if (present.size() == 0) return {};
    return {(present.begin - blocks.begin) * pitch(), (present.end - blocks.begin) * pitch()};
  }

  TUTTI_HD Range blocks_in(Range bytes) const {
    return {blocks.begin + bytes.begin / pitch(), blocks.begin + bytes.end / pitch()};
  }
};

class Itinerary {
 public:
  TUTTI_HD Itinerary(const Ladder& ladder, const Climb& climb, int ranks, std::int64_t index)
      : ladder_(ladder), climb_(climb), ranks_(ranks) {
    const Chunking& chunking = climb.chunking;
    const int groups = divide_up(chunking.blocks, chunking.chunk_blocks);
    const int first = static_cast<int>(index % groups) * chunking.chunk_blocks;
    chunk_.offset = index / groups * chunking.piece_bytes;
    chunk_.piece = static_cast<int>(lesser<std::int64_t>(chunking.piece_bytes, climb.call.bytes() - chunk_.offset));
    chunk_.blocks = {first, lesser(first + chunking.chunk_blocks, chunking.blocks)};
  }

  TUTTI_HD static int legs(const Ladder& ladder) { return 2 * ladder.levels; }
  TUTTI_HD static Leg leg(const Ladder& ladder, int number) {
    return {lesser(number, legs(ladder) - 1 - number), number < ladder.levels};
  }

  TUTTI_HD const Chunk& chunk() const { return chunk_; }
  TUTTI_HD Range input() const { return held_by({ladder_.position, ladder_.position + 1}); }
  TUTTI_HD Range output() const { return wanted_by({ladder_.position, ladder_.position + 1}); }

  /// The whole group gets the same answer.
  TUTTI_HD bool takes(Leg leg) const { return (leg.up || !swaps(leg.height)) && share_at(leg.height).size() > 0; }

  /// What member `from` sends member `to`.
  TUTTI_HD Range message(Leg leg, int from, int to) const {
    const Level& level = ladder_.level[leg.height];
    const Range share = share_at(leg.height), held = held_by(level.below[from]), wanted = wanted_by(level.below[to]);
    if (swaps(leg.height)) return share.within(held).within(wanted);
    return share.slice(leg.up ? to : from, owners(leg.height)).within(leg.up ? held : wanted);
  }

 private:
  TUTTI_HD Kind kind() const { return climb_.call.signature.kind; }
  TUTTI_HD int owners(int height) const { return climb_.chunking.undivided ? 1 : ladder_.level[height].owners; }
  TUTTI_HD bool swaps(int height) const { return height == ladder_.top && climb_.chunking.swap_at_top; }

  TUTTI_HD Range held_by(Range positions) const {
    if (kind() == Kind::AllToAll) return chunk_.bytes_of({positions.begin * ranks_, positions.end * ranks_});
    if (gathers(kind())) return chunk_.bytes_of(positions);
    return !from_root(kind()) || positions.has(climb_.root_position) ? chunk_.whole() : Range{};
  }

  /// An all-to-all gathers every rank's whole input, which is worth it only when that is small.
  TUTTI_HD Range wanted_by(Range positions) const {
    if (scatters(kind()) && kind() != Kind::AllToAll) return chunk_.bytes_of(positions);
    return !to_root(kind()) || positions.has(climb_.root_position) ? chunk_.whole() : Range{};
  }

  /// The part of the chunk that this rank brings to level `height`.
  TUTTI_HD Range share_at(int height) const {
    Range share = chunk_.whole();
    TUTTI_NO_UNROLL
    for (int i = 0; i < height; ++i) share = share.slice(ladder_.level[i].index, owners(i));
    return share;
  }

  const Ladder& ladder_;
  const Climb& climb_;
  int ranks_;
  Chunk chunk_;
};

}  // namespace tutti
