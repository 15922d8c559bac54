// Works out each tick of multitree.hpp in shared memory, so that the warps that move data need keep nothing else.
#pragma once
#include "algos/levels/channel.hpp"
#include "algos/levels/hop.hpp"

namespace tutti {

/// Their places in LevelsState::phases, by the tick's parity. What an owner gets in hop h follows, at kHostPhases + h.
enum HostPhase { kFill, kDrain, kHostPhases };

/// The warps that do a block's serial work.
enum Role { kWaiter, kSignaller, kPoster, kPiecePlanner, kStartPlanner, kFinishPlanner };

/// Has one warp call `visit` for each number below `count`.
template <class Visit>
TUTTI_HD void in_warp(Role warp, int count, const Visit& visit) {
  if (Block::warp() != warp % Block::warps()) return;
  for (int i = Warp::thread(); i < count; i += kWarpThreads) visit(i);
}

struct TreeTick {
  /// Stage s of a tile finishes its hop s - 1 and starts hop s.
  struct HopStage {
    bool is_due;  ///< In this tick. Otherwise the rest means nothing.
    bool hears[kMaxPeers - 1];
    bool tells[kMaxPeers - 1];
    BranchLinks::Put puts[kMaxPeers - 1];
    std::uint64_t tile_number;
  };

  HopStage stages[2 * HierarchyView::kMaxLevels];
  std::uint64_t rounds[2][kHostPhases];  ///< Of level 0, by the tick's parity.

  // These last for the channel's whole part of the call.
  std::int64_t count;
  std::int64_t tiles;
  int pieces;                  ///< Of one tile, each a tick.
  std::uint64_t first_number;  ///< A channel numbers its tiles through all calls.
};

/// The whole block calls each member.
class TreePlanner {
 public:
  TUTTI_HD TreePlanner(LevelsState& state, TreeTick& tick, int channel)
      : state_(state), tick_(tick), channel_(channel) {}

  TUTTI_HD void begin() const {
    if (Block::thread() == 0) {
      tick_.tiles = state_.call.tiles_of(channel_);
      tick_.pieces = divide_up(state_.call.tiling.slice_bytes, piece_bytes());
      tick_.count = (tick_.tiles + lag()) * tick_.pieces + 1;
      tick_.first_number = view().trees.tiles[channel_];
      state_.phases[1][kFill].is_taken = state_.phases[1][kDrain].is_taken = false;
    }
    Block::sync();
  }

  /// The block must sync before it reads the result. It leaves the last tick's host phases as they are.
  TUTTI_HD void plan(std::int64_t tick) const {
    in_warp(kPiecePlanner, kHostPhases * kMaxPeers,
            [&](int i) { plan_piece(*this, tick, HostPhase(i / kMaxPeers), i % kMaxPeers); });
    const int hops = 2 * view().top;
    in_warp(kStartPlanner, hops * kMaxPeers, [&](int i) { plan_start(*this, tick, i / kMaxPeers, i % kMaxPeers); });
    in_warp(kFinishPlanner, hops * kMaxPeers, [&](int i) { plan_finish(*this, tick, i / kMaxPeers, i % kMaxPeers); });
  }

  TUTTI_HD void end() const {
    if (Block::thread() != 0) return;
    view().trees.tiles[channel_] = tick_.first_number + tick_.tiles;
    view().level[0].staged.rounds[channel_] = first_round() + 2 * tick_.tiles * tick_.pieces;
  }

 private:
  TUTTI_HD const HierarchyView& view() const { return state_.view; }
  TUTTI_HD int lag() const { return MultiTreeMesh::lag(view().top); }
  TUTTI_HD int piece_bytes() const { return state_.call.call.tile_rows * kRowBytes; }
  TUTTI_HD std::uint64_t first_round() const { return state_.rounds[0][0].sent; }

  TUTTI_HD int carry_offset(std::int64_t tile) const {
    const int buffers = MultiTreeMesh::carry_buffers(view().top);
    return (channel_ * buffers + static_cast<int>((tick_.first_number + tile) % buffers)) * view().trees.tile_bytes;
  }

  TUTTI_HD Schedule schedule_of(std::int64_t tile) const {
    return {view(), state_.call, nullptr, channel_ + tile * state_.call.call.channels,
            view().trees.memory + carry_offset(tile)};
  }

  /// The tile that is at `stage` in this tick, or a negative number. The hops of level 1 carry most of the bytes, so
  /// each has a whole tile's time, and all those above share one.
  TUTTI_HD std::int64_t tile_at(int stage, std::int64_t tick) const {
    const int hops = 2 * view().top, pieces = tick_.pieces;
    const int since_full = stage == 0      ? 0
                           : stage == hops ? (lag() - 1) * pieces
                                           : pieces + (stage - 1) * pieces / greater(hops - 2, 1);
    const std::int64_t first_tick = tick - since_full - pieces, tile = first_tick / pieces;
    return tile * pieces == first_tick && tile < tick_.tiles ? tile : -1;
  }

  /// Each tick's fill takes a round of level 0, and then its drain does.
  static TUTTI_HD_COLD void plan_piece(TreePlanner self, std::int64_t tick, HostPhase which, int index) {
    const int pieces = self.tick_.pieces, lag = self.lag() * pieces;
    const std::int64_t count = self.tick_.tiles * pieces, piece = which == kFill ? tick : tick - lag;
    Phase& phase = self.state_.phases[tick & 1][which];
    if (piece < 0 || piece >= count) {
      if (index == 0) phase.is_taken = false;
      return;
    }
    const std::int64_t tile = piece / pieces;
    self.schedule_of(tile).describe(which == kFill ? 0 : Schedule::phases(self.view(), self.state_.call.call.shape) - 1,
                                    index, phase);
    phase.narrow(index, static_cast<int>(piece - tile * pieces) * self.piece_bytes(), self.piece_bytes());

    const std::int64_t others_before = which == kFill ? greater<std::int64_t>(tick - lag, 0) : lesser(tick + 1, count);
    const std::uint64_t round = self.first_round() + others_before + piece + 1;
    const StagedMesh& host = self.view().level[0].staged;
    if (index == 0) self.tick_.rounds[tick & 1][which] = round;
    if (index < host.clique.ranks - 1)
      phase.inbox[index] = host.connector[index].inbox + host.slot(self.channel_, round);
  }

  static TUTTI_HD_COLD void plan_start(TreePlanner self, std::int64_t tick, int number, int other) {
    const std::int64_t tile = self.tile_at(number, tick);
    TreeTick::HopStage& stage = self.tick_.stages[number];
    if (number == 0 && other == 0) self.plan_stage(stage, tile);
    if (tile < 0 || other == Phase::kOwn) return;
    const Schedule schedule = self.schedule_of(tile);
    const Hop hop(self.view(), schedule, number, self.channel_);
    const Clique clique = hop.branch.clique();
    const int member = clique.rank_of(other);
    stage.tells[other] = hop.is_taken && member < clique.ranks && hop.joins(clique.rank, member);
    if (!stage.tells[other]) return;
    const Range message = hop.message(clique.rank, member);
    const int begin = message.size() > 0 ? message.begin : hop.branch.slice(member).begin;  // In range even so.
    const int source = self.carry_offset(tile) + begin;
    stage.puts[other] = {source,
                         hop.direction == BranchLinks::kUp
                             ? hop.branch.inbox_offset(member, clique.rank, self.tick_.first_number + tile, begin)
                             : source,
                         message.size()};
  }

  /// On the way up an owner reduces what it is sent, or copies it into its carry buffer. On the way down it lands
  /// there.
  static TUTTI_HD_COLD void plan_finish(TreePlanner self, std::int64_t tick, int number, int index) {
    const std::int64_t tile = self.tile_at(number + 1, tick);
    TreeTick::HopStage& stage = self.tick_.stages[number + 1];
    if (index == 0) self.plan_stage(stage, tile);
    if (tile < 0) return;
    const Schedule schedule = self.schedule_of(tile);
    const Hop hop(self.view(), schedule, number, self.channel_);
    const Clique clique = hop.branch.clique();
    const bool receives = hop.is_taken && hop.direction == BranchLinks::kUp && hop.branch.has_owner(clique.rank);
    std::byte* const carry = self.view().trees.memory + self.carry_offset(tile);
    Phase& phase = self.state_.phases[0][kHostPhases + number];
    if (index == Phase::kOwn) {
      const Range slice = receives ? hop.branch.slice(clique.rank) : Range{};
      phase.is_taken = receives;
      phase.is_upward = true;
      phase.same_for_all = false;
      phase.reduces = reduces(schedule.kind());
      phase.clique = clique;
      phase.level = hop.level;
      phase.outline_in_carry(slice.size());
      phase.source[index] = phase.target[index] = {carry + slice.begin, phase.reduces ? slice.size() : 0};
      return;
    }
    const int member = clique.rank_of(index);
    stage.hears[index] = hop.is_taken && member < clique.ranks && hop.joins(member, clique.rank);
    if (!receives || !stage.hears[index]) return;
    const Range message = hop.message(member, clique.rank);
    const int begin = message.size() > 0 ? message.begin : hop.branch.slice(clique.rank).begin;
    phase.target[index] = {carry + begin, message.size()};
    phase.inbox[index] =
        self.view().trees.memory + hop.branch.inbox_offset(clique.rank, member, self.tick_.first_number + tile, begin);
  }

  TUTTI_HD void plan_stage(TreeTick::HopStage& stage, std::int64_t tile) const {
    stage.is_due = tile >= 0;
    stage.tile_number = tick_.first_number + tile;
  }

  LevelsState& state_;
  TreeTick& tick_;
  int channel_;
};

}  // namespace tutti
