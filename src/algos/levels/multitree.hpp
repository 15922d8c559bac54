// Large collectives across the network, in large messages. Each channel takes its tiles up and down a tree of its own:
//
//   fill    level 0   each owner gets its slice from its host, a piece at a time, in a carry buffer
//   up      above     the members of a clique send theirs to the channel's owner, which reduces them
//   down    above     the owner sends the result back
//   drain   level 0   each owner gives its slice to its host, a piece at a time
//
// Every rank is the owner on some channels, so all adapters carry alike. The cliques are those of schedule.hpp, and so
// are the bits.
#pragma once
#include "algos/levels/launch.hpp"
#include "algos/move_rows.hpp"
#include "protocols/multitree.hpp"

namespace tutti {

/// One of a tile's 2 * top trips across the network.
class Hop {
 public:
  TUTTI_HD Hop(const HierarchyView& view, const Schedule& schedule, int number, int channel)
      : level(number < view.top ? number + 1 : 2 * view.top - number),
        direction(number < view.top ? Branch::kUp : Branch::kDown),
        is_taken(level < view.levels),
        branch(view, is_taken ? level : 0, channel, schedule.carried().size()),
        schedule_(schedule),
        below_(view.level[is_taken ? level : 0].below) {}

  TUTTI_HD bool joins(int from, int to) const { return branch.has_owner(direction == Branch::kUp ? to : from); }

  /// In the carry buffer. A member is sent nothing of which it had all.
  TUTTI_HD Range message(int from, int to) const {
    if (direction == Branch::kUp) return branch.slice(to).within(schedule_.held_by(below_[from]));
    const Range wanted = branch.slice(from).within(schedule_.wanted_by(below_[to]));
    const bool had_all =
        !reduces(schedule_.kind()) && wanted.within(schedule_.held_by(below_[to])).size() == wanted.size();
    return had_all ? Range{} : wanted;
  }

  const int level;
  const Branch::Direction direction;
  const bool is_taken;  ///< Otherwise this rank is in no clique at that level, and the rest means nothing.
  const Branch branch;

 private:
  const Schedule& schedule_;
  const Range* below_;
};

/// One block's part. In each tick it moves one piece into a carry buffer and one out of an older one, and some tiles
/// in between take a hop.
template <class Reducer>
class MultiTree {
 public:
  TUTTI_HD MultiTree(const LevelsArguments& arguments, LevelsState& state, ChannelSlot slot)
      : arguments_(arguments),
        state_(state),
        view_(state.view),
        slot_(slot),
        host_(arguments, state, slot),
        pieces_(divide_up(state.call.tiling.slice_bytes, piece_bytes())),
        first_number_(view_.trees.tiles[slot.index]) {}

  /// Returns false if the communicator stops.
  TUTTI_HD bool run() const {
    const std::int64_t count = host_.tiles() * pieces_, lag = std::int64_t{MultiTreeMesh::lag(view_.top)} * pieces_;
    for (std::int64_t tick = 0; tick <= count + lag; ++tick) {
      describe(tick, tick - lag, count);
      if (!move_on(kFill, tick, count) || !cross_network(tick) || !move_on(kDrain, tick - lag, count)) return false;
    }
    if (Block::thread() == 0) view_.trees.tiles[slot_.index] = number_of(host_.tiles());
    return true;
  }

 private:
  enum HostPhase { kFill, kDrain, kHostPhases };

  TUTTI_HD const Call& call() const { return state_.call.call; }
  TUTTI_HD int piece_bytes() const { return call().tile_rows * kRowBytes; }
  TUTTI_HD std::uint64_t number_of(std::int64_t tile) const { return first_number_ + tile; }
  TUTTI_HD std::byte* at(int offset) const { return view_.trees.memory + offset; }

  TUTTI_HD int carry_offset(std::int64_t tile) const {
    const int buffers = MultiTreeMesh::carry_buffers(view_.top);
    return (slot_.index * buffers + static_cast<int>(number_of(tile) % buffers)) * MultiTreeMesh::kTileBytes;
  }

  TUTTI_HD Schedule schedule_of(std::int64_t tile) const {
    return {view_, state_.call, nullptr, slot_.index + tile * call().channels, at(carry_offset(tile))};
  }

  /// Works out the phases of the two pieces that start next.
  TUTTI_HD void describe(std::int64_t filling, std::int64_t draining, std::int64_t count) const {
    Block::sync();
    TUTTI_NO_UNROLL
    for (int i = Block::thread(); i < kHostPhases * kMaxPeers; i += Block::threads()) {
      const int which = i / kMaxPeers, index = i % kMaxPeers;
      const std::int64_t piece = which == kFill ? filling : draining;
      if (piece < 0 || piece >= count) continue;
      Phase& phase = state_.phases[piece & 1][which];
      schedule_of(piece / pieces_).describe(which == kFill ? 0 : host_.phases() - 1, index, phase);
      phase.narrow(index, static_cast<int>(piece % pieces_) * piece_bytes(), piece_bytes());
    }
    Block::sync();
  }

  TUTTI_HD bool move_on(HostPhase phase, std::int64_t piece, std::int64_t count) const {
    if (piece > 0 && piece <= count && !host_.finish_staged(state_.phases[(piece - 1) & 1][phase])) return false;
    if (piece >= 0 && piece < count) host_.start_staged(state_.phases[piece & 1][phase]);
    return true;
  }

  /// Stage s of a tile finishes its hop s - 1 and starts hop s. The newest tile goes first, so that the adapter has
  /// work while the block waits for an older one.
  TUTTI_HD bool cross_network(std::int64_t tick) const {
    const int hops = 2 * view_.top, piece = static_cast<int>(tick % pieces_);
    TUTTI_NO_UNROLL
    for (int stage = 0; stage <= hops; ++stage) {
      const int ticks = ticks_before(stage);
      const std::int64_t tile = tick / pieces_ - 1 - ticks / pieces_;
      if (ticks % pieces_ != piece || tile < 0 || tile >= host_.tiles()) continue;
      if (stage > 0 && !finish_hop(*this, stage - 1, tile)) return false;
      if (stage < hops) start_hop(*this, stage, tile);
    }
    return true;
  }

  /// From when the tile is full. The hops of level 1 carry most of the bytes, so each has a whole tile's time, and all
  /// those above share one.
  TUTTI_HD int ticks_before(int stage) const {
    const int hops = 2 * view_.top;
    if (stage == 0 || stage == hops) return stage == 0 ? 0 : (MultiTreeMesh::lag(view_.top) - 1) * pieces_;
    return pieces_ + (stage - 1) * pieces_ / greater(hops - 2, 1);
  }

  static TUTTI_HD_COLD void start_hop(const MultiTree& self, int number, std::int64_t tile) {
    const Schedule schedule = self.schedule_of(tile);
    const Hop hop(self.view_, schedule, number, self.slot_.index);
    const Clique clique = hop.branch.clique();
    for (int other = Block::thread(); hop.is_taken && other < clique.ranks - 1; other += Block::threads()) {
      const int member = clique.rank_of(other);
      if (!hop.joins(clique.rank, member)) continue;
      const Range message = hop.message(clique.rank, member);
      const int begin = message.size() > 0 ? message.begin : hop.branch.slice(member).begin;  // In range even so.
      const int source = self.carry_offset(tile) + begin;
      const int target = hop.direction == Branch::kUp
                             ? hop.branch.inbox_offset(member, clique.rank, self.number_of(tile), begin)
                             : source;
      self.state_.tickets[hop.level][other] =
          hop.branch.post(other, hop.direction, self.number_of(tile), source, target, message.size(),
                          self.arguments_.proxy, self.arguments_.context.watch);
    }
  }

  static TUTTI_HD_COLD bool finish_hop(const MultiTree& self, int number, std::int64_t tile) {
    const Schedule schedule = self.schedule_of(tile);
    const Hop hop(self.view_, schedule, number, self.slot_.index);
    if (!hop.is_taken) return true;
    const Clique clique = hop.branch.clique();
    bool heard = true;
    for (int other = Block::thread(); other < clique.ranks - 1; other += Block::threads())
      if (hop.joins(clique.rank_of(other), clique.rank))
        heard &= hop.branch.wait(other, hop.direction, self.number_of(tile), self.arguments_.context.watch);
    if (!Block::all(heard)) return false;
    if (hop.direction == Branch::kDown || !hop.branch.has_owner(clique.rank)) return true;

    if (!reduces(schedule.kind()))
      self.collect(hop, tile);
    else if constexpr (Reducer::kReduces)
      clique.ranks == 2 ? self.template reduce<2>(hop, tile) : self.template reduce<kMaxPeers>(hop, tile);
    Block::sync();
    return true;
  }

  /// Copies what the other members sent up into the carry buffer.
  TUTTI_HD void collect(const Hop& hop, std::int64_t tile) const {
    const Clique clique = hop.branch.clique();
    TUTTI_NO_UNROLL
    for (int other = 0; other < clique.ranks - 1; ++other) {
      const Range message = hop.message(clique.rank_of(other), clique.rank);
      if (message.size() == 0) continue;
      const int inbox = hop.branch.inbox_offset(clique.rank, clique.rank_of(other), number_of(tile), message.begin);
      copy_by_block(at(carry_offset(tile) + message.begin), at(inbox), message.size());
    }
  }

  template <int kWidth>
  TUTTI_HD void reduce(const Hop& hop, std::int64_t tile) const {
    const Clique clique = hop.branch.clique();
    const Range slice = hop.branch.slice(clique.rank);
    const int own = carry_offset(tile) + slice.begin, pitch = hop.branch.inbox_pitch();
    const int first_inbox = hop.branch.inbox_offset(clique.rank, clique.rank_of(0), number_of(tile), slice.begin);
    const auto rows_of = [&](int member) {
      const int offset = member == clique.rank ? own : first_inbox + clique.other_of(member) * pitch;
      return aligned_rows<PlainRows>(at(offset), slice.size());
    };
    const Reducer reducer(call(), view_.ranks, {.first = false, .last = hop.level == view_.top});
    const int rows = divide_up(slice.size(), kRowBytes), depth = Batch<kWidth>::kDepth;
    TUTTI_NO_UNROLL
    for (int first = slot_.warp * depth; first < rows; first += Block::warps() * depth) {
      const Step step{first, rows - first};
      Batch<kWidth> batch;
      batch.forget();
      batch.load(clique, /*own=*/true, clique.all(), step, rows_of);
      batch.reduce(clique, step, reducer);
      batch.store_own(step, rows_of(clique.rank));
    }
  }

  const LevelsArguments& arguments_;
  LevelsState& state_;
  const HierarchyView& view_;
  ChannelSlot slot_;
  LevelsChannel<PlainRows, Reducer> host_;
  int pieces_;                  // Of one tile.
  std::uint64_t first_number_;  // A channel numbers its tiles through all calls.
};

/// One call. It is apart from the levels kernel, since together they would need a larger stack for every thread.
template <class Launch, class Kinds, class Reducer>
struct MultiTreeKernel {
  using Arguments = LevelsArguments;

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    Launch::run(grid, arguments, [&](ChannelSlot slot, PdlTrigger& /*trigger*/) {
      BlockShared<LevelsState> shared;
      LevelsState& state = *shared;
      Launch::load_view(arguments, state);
      copy_in_block(state.call, arguments.calls[0], sizeof(LevelsCall));
      Block::sync();
      // With too few blocks, each takes several channels in turn. Neighbours share owners, so it takes those.
      const int channels = state.call.call.channels, turns = divide_up(channels, grid.blocks);
      TUTTI_NO_UNROLL
      for (int channel = slot.index * turns; channel < lesser((slot.index + 1) * turns, channels); ++channel) {
        const ChannelSlot turn{channel, slot.block, slot.warp};
        if (!Launch::load_rounds(grid, arguments, state, turn) || !MultiTree<Reducer>(arguments, state, turn).run() ||
            !Launch::flush(state, arguments, turn))
          return false;
      }
      return true;
    });
  }
};

}  // namespace tutti
