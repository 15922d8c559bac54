// Who sends what to whom as a tile goes through the levels. With two of them:
//
//   phase 0   level 0   reduce-scatter   each owner gets its slice from its clique
//   phase 1   level 1   reduce-scatter   the owners of the same slice cut it again    } or one phase, in which they
//   phase 2   level 1   all-gather       and put it together                          } all send all of it
//   phase 3   level 0   all-gather       each owner gives its slice to its clique
//
// That is an all-reduce. The other collectives are the same with most messages left empty: a member sends only what the
// ranks below it have, and is sent only what they want.
#pragma once
#include "algos/levels/phase.hpp"
#include "algos/levels/tiling.hpp"
#include "protocols/direct.hpp"

namespace tutti {

/// A call, and how it is cut.
struct LevelsCall {
  Call call;
  Tiling tiling;
  int root_position;
  std::int64_t tiles;

  TUTTI_HD std::int64_t tiles_of(int channel) const {
    return tiles <= call.channels ? 1 : divide_up(tiles - channel, call.channels);
  }
};

class Schedule {
 public:
  /// `placement` is null unless the call is direct.
  TUTTI_HD Schedule(const HierarchyView& view, const LevelsCall& call, const Placement* placement, std::int64_t tile,
                    std::byte* carry)
      : view_(view),
        call_(call.call),
        tiling_(call.tiling),
        root_(call.root_position),
        least_slice_bytes_(call.tiles > call.call.channels ? kSliceUnit : view.least_slice_bytes),
        placement_(placement),
        carry_(carry) {
    const int shards = Tiling::shards(kind(), view.ranks), runs = divide_up(shards, +tiling_.tile_shards);
    const std::int64_t stretch = runs == 1 ? tile : tile / runs;
    const int first = static_cast<int>(tile - stretch * runs) * tiling_.tile_shards;
    shards_ = {first, lesser(first + tiling_.tile_shards, shards)};
    offset_ = stretch * tiling_.stretch_bytes();
    bytes_ =
        lesser(clamp_span(Tiling::shard_bytes(kind(), view.ranks, call_.bytes()) - offset_), tiling_.stretch_bytes());
    pitch_ = round_up(slice(view.level[0].clique().rank).size(), kSliceUnit);
  }

  /// The same for all ranks, including those that go less far up.
  TUTTI_HD static int phases(const HierarchyView& view, Shape top_shape) {
    return 2 * view.top + (top_shape == Shape::OneShot ? 1 : 2);
  }

  /// Fills in the parts at `index` of phase `number`, and with index 0 the rest.
  TUTTI_HD void describe(int number, int index, Phase& phase) const {
    const bool is_upward = number <= view_.top;
    const int level = is_upward ? number : phases(view_, call_.shape) - 1 - number;
    const Range share = level > 0 && level < view_.levels ? share_at(level) : Range{};
    const bool is_taken = level == 0 || share.size() > 0;
    if (index == 0) {
      phase.is_taken = is_taken;
      phase.is_upward = is_upward;
      phase.reduces = is_upward && reduces(kind());
      phase.level = level;
      if (is_taken) level == 0 ? outline_in_host(is_upward, phase) : outline_above(level, is_upward, share, phase);
    }
    if (!is_taken) return;
    const Clique clique = view_.level[level].clique();
    const int member = index == Phase::kOwn ? clique.rank : clique.rank_of(index);
    if (index == 0) phase.clique = clique;
    const Parts parts = member >= clique.ranks ? Parts{}
                        : level > 0            ? parts_above(level, is_upward, share, member)
                        : is_upward            ? scatter_parts(member)
                                               : gather_parts(member);
    phase.source[index] = parts.source;
    phase.target[index] = parts.target;
  }

  TUTTI_HD Kind kind() const { return call_.signature.kind; }

  // What the ranks at some positions have of this tile, and what they want, and where that lies in the carry buffer.

  TUTTI_HD bool holds(Range positions) const {
    return gathers(kind()) ? positions.within(shards_).size() > 0 : !from_root(kind()) || positions.has(root_);
  }
  TUTTI_HD bool wants(Range positions) const {
    return kind() == Kind::ReduceScatter ? positions.within(shards_).size() > 0
                                         : !to_root(kind()) || positions.has(root_);
  }
  TUTTI_HD Range held_by(Range positions) const {
    return !holds(positions) ? Range{} : gathers(kind()) ? carried(positions) : carried();
  }
  TUTTI_HD Range wanted_by(Range positions) const {
    return !wants(positions) ? Range{} : kind() == Kind::ReduceScatter ? carried(positions) : carried();
  }
  TUTTI_HD Range carried() const { return {0, shards_.size() * pitch_}; }
  TUTTI_HD Range carried(Range positions) const {
    const Range present = positions.within(shards_);
    return {(present.begin - shards_.begin) * pitch_, (present.end - shards_.begin) * pitch_};
  }

 private:
  struct Parts {
    Phase::Part source;
    Phase::Part target;
  };

  TUTTI_HD bool is_direct(bool is_upward) const {
    return placement_ != nullptr &&
           (is_upward ? reduces(kind()) : kind() != Kind::ReduceScatter && kind() != Kind::Reduce);
  }

  // Level 0 moves data between the caller's buffers and the owners' carry buffers.

  TUTTI_HD Range slice(int owner) const { return Range{0, bytes_}.cut(owner, tiling_.slice_bytes); }
  /// In an all-to-all there is one owner, and a rank gets one column of what it carries.
  TUTTI_HD Range result_slice(int owner) const {
    return kind() == Kind::AllToAll ? slice(owner).within({0, static_cast<int>(call_.bytes())}) : slice(owner);
  }
  TUTTI_HD int self() const { return view_.level[0].clique().rank; }
  TUTTI_HD Range position_of(int member) const { return view_.level[0].below[member]; }

  TUTTI_HD void outline_in_host(bool is_upward, Phase& phase) const {
    const bool has_strips = is_upward ? kind() == Kind::ReduceScatter : gathers(kind());
    const auto buffer = reinterpret_cast<std::intptr_t>(is_upward ? call_.send : call_.recv);
    phase.is_direct = is_direct(is_upward);
    phase.same_for_all = !is_upward && !scatters(kind()) && !to_root(kind());
    phase.strips = has_strips ? shards_.size() : 1;
    phase.strip_bytes = (is_upward ? slice(0) : result_slice(0)).size();
    phase.has_strips = has_strips;
    phase.first_shard = shards_.begin;
    phase.carry_pitch = pitch_;
    phase.is_aligned = (buffer | bytes_ | (has_shards(kind()) ? call_.bytes() : 0) |
                        (phase.is_direct ? placement_->address_bits : 0)) %
                           kSliceUnit ==
                       0;
  }

  TUTTI_HD Parts scatter_parts(int member) const {
    const bool pulls = is_direct(true);
    const Range sent = slice(pulls ? self() : member), held = held_by(position_of(member));
    const std::byte* const input = pulls ? placement_->inputs[member] : call_.send;
    return {
        .source = {const_cast<std::byte*>(input) + offset_ + sent.begin, holds(position_of(self())) ? sent.size() : 0},
        .target = {carry_ + held.begin, holds(position_of(member)) ? slice(self()).size() : 0}};
  }

  TUTTI_HD Parts gather_parts(int member) const {
    const bool pushes = is_direct(false);
    const Range received = result_slice(pushes ? self() : member);
    const std::int64_t start = kind() == Kind::AllToAll ? view_.rank_of(position_of(member).begin) * call_.bytes()
                                                        : wanted_by(position_of(member)).begin;
    std::byte* const output = pushes ? placement_->outputs[member] : call_.recv;
    return {.source = {carry_ + start, wants(position_of(member)) ? result_slice(self()).size() : 0},
            .target = {output + offset_ + received.begin, wants(position_of(self())) ? received.size() : 0}};
  }

  // The upper levels work in place, on ranges of the carry buffer.

  TUTTI_HD bool is_one_shot(int level) const { return level == view_.top && call_.shape == Shape::OneShot; }
  TUTTI_HD Range slice_of(Range share, int level, int owner) const {
    return share.cut(owner, slice_length(share.size(), view_.level[level].owners, least_slice_bytes_));
  }

  /// What this rank brings to `level`.
  TUTTI_HD Range share_at(int level) const {
    Range share = carried();
    TUTTI_NO_UNROLL
    for (int below = 1; below < level; ++below) share = slice_of(share, below, view_.level[below].clique().rank);
    return share;
  }

  TUTTI_HD void outline_above(int level, bool is_upward, Range share, Phase& phase) const {
    phase.same_for_all = (!is_upward || is_one_shot(level)) && kind() != Kind::ReduceScatter && !to_root(kind());
    phase.outline_in_carry((is_one_shot(level) ? share : slice_of(share, level, 0)).size());
  }

  TUTTI_HD Parts parts_above(int level, bool is_upward, Range share, int member) const {
    const Range* const below = view_.level[level].below;
    const int self = view_.level[level].clique().rank;
    const auto message = [&](int from, int to) -> Phase::Part {
      const Range held = held_by(below[from]), wanted = wanted_by(below[to]);
      const Range range = is_one_shot(level)
                              ? share.within(held).within(wanted)
                              : slice_of(share, level, is_upward ? to : from).within(is_upward ? held : wanted);
      return {carry_ + range.begin, range.size()};
    };
    // What this rank keeps is in place already, unless it is to be reduced.
    return {.source = message(self, member),
            .target = member != self || (is_upward && reduces(kind())) ? message(member, self) : Phase::Part{}};
  }

  const HierarchyView& view_;
  const Call& call_;
  Tiling tiling_;
  int root_;
  int least_slice_bytes_;  // A small call saves messages. A large one, whose tiles overlap, loads all adapters alike.
  const Placement* placement_;
  std::byte* carry_;
  Range shards_;         // The tile's, by position.
  std::int64_t offset_;  // Of its stretch, in each of them.
  int bytes_;
  int pitch_;
};

}  // namespace tutti
