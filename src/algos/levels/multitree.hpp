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
#include "algos/levels/tree_planner.hpp"

namespace tutti {

/// One block's part. In each tick it moves one piece into a carry buffer and one out of an older one, and some tiles
/// in between take a hop.
///
/// Between two stretches of moving data, a signal, a request to the proxy, a wait and planning each take microseconds
/// and a few threads. So each falls to another warp, and they overlap.
template <class Reducer>
class MultiTree {
 public:
  TUTTI_HD MultiTree(const LevelsArguments& arguments, LevelsState& state, TreeTick& tick, int channel)
      : arguments_(arguments), state_(state), tick_(tick), channel_(channel) {}

  /// Returns false if the communicator stops.
  TUTTI_HD bool run() const {
    const TreePlanner planner(state_, tick_, channel_);
    planner.begin();
    for (std::int64_t tick = 0; tick < tick_.count; ++tick) {
      planner.plan(tick);
      const int now = static_cast<int>(tick & 1);
      if (!move_piece(kFill, now) || !cross_network() || !move_piece(kDrain, now)) return false;
    }
    planner.end();
    return true;
  }

 private:
  TUTTI_HD const HierarchyView& view() const { return state_.view; }
  TUTTI_HD const AbortHandle& watch() const { return arguments_.context.watch; }
  TUTTI_HD StagedExchange<Reducer> exchange(const Phase& phase) const { return {phase, view(), state_.call.call}; }

  /// Receives the last tick's piece from the host, and sends this one's. A round is signalled only after the one two
  /// before it has been read, which keeps the staged protocol's four buffers safe.
  TUTTI_HD bool move_piece(HostPhase which, int now) const {
    const StagedMesh& host = view().level[0].staged;
    const int semaphore = channel_ * StagedMesh::kSemaphoreSpacing;
    const Phase &arriving = state_.phases[1 - now][which], &leaving = state_.phases[now][which];
    bool heard = true;
    in_warp(kWaiter, host.clique.ranks - 1, [&](int other) {
      if (arriving.is_taken) heard &= host.connector[other].wait(semaphore, tick_.rounds[1 - now][which], watch());
    });
    if (!Block::all(heard)) return false;
    if (leaving.is_taken) exchange(leaving).send(host.slot(channel_, tick_.rounds[now][which]));
    if (arriving.is_taken) exchange(arriving).receive();
    Block::sync();
    in_warp(kSignaller, host.clique.ranks - 1, [&](int other) {
      if (leaving.is_taken) host.connector[other].signal(semaphore, tick_.rounds[now][which]);
    });
    return true;
  }

  /// The newest tile goes first, so that the adapter has work while the block waits for an older one.
  TUTTI_HD bool cross_network() const {
    TUTTI_NO_UNROLL
    for (int stage = 0; stage <= 2 * view().top; ++stage) {
      if (!tick_.stages[stage].is_due) continue;
      if (stage > 0 && !finish_hop(stage - 1, tick_.stages[stage])) return false;
      if (stage < 2 * view().top) start_hop(stage, tick_.stages[stage]);
    }
    return true;
  }

  TUTTI_HD void start_hop(int number, const TreeTick::HopStage& stage) const {
    const int level = Hop::level_of(view(), number);
    in_warp(kPoster, kMaxPeers - 1, [&](int other) {
      if (stage.tells[other])
        state_.tickets[level][other] =
            links(number).post(other, stage.tile_number, stage.puts[other], arguments_.proxy, watch());
    });
  }

  TUTTI_HD bool finish_hop(int number, const TreeTick::HopStage& stage) const {
    bool heard = true;
    in_warp(kWaiter, kMaxPeers - 1, [&](int other) {
      if (stage.hears[other]) heard &= links(number).wait(other, stage.tile_number, watch());
    });
    if (!Block::all(heard)) return false;
    const Phase& arriving = state_.phases[0][kHostPhases + number];
    if (!arriving.is_taken) return true;
    exchange(arriving).receive();
    Block::sync();
    return true;
  }

  TUTTI_HD BranchLinks links(int hop) const {
    return {view(), Hop::level_of(view(), hop), channel_, Hop::direction_of(view(), hop)};
  }

  const LevelsArguments& arguments_;
  LevelsState& state_;
  TreeTick& tick_;
  int channel_;
};

/// One call. It is apart from the levels kernel, since together they would need a larger stack for every thread.
template <class Launch, class Kinds, class Reducer>
struct MultiTreeKernel {
  using Arguments = LevelsArguments;

  struct Shared {
    LevelsState state;
    TreeTick tick;
  };

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    Launch::run(grid, arguments, [&](ChannelSlot slot, PdlTrigger& /*trigger*/) {
      BlockShared<Shared> shared;
      LevelsState& state = (*shared).state;
      Launch::load_view(arguments, state);
      copy_in_block(state.call, arguments.calls[0], sizeof(LevelsCall));
      Block::sync();
      // With too few blocks, each takes several channels in turn. Neighbours share owners, so it takes those.
      const int channels = state.call.call.channels, turns = divide_up(channels, grid.blocks);
      TUTTI_NO_UNROLL
      for (int channel = slot.index * turns; channel < lesser((slot.index + 1) * turns, channels); ++channel) {
        const ChannelSlot turn{channel, slot.block, slot.warp};
        if (!Launch::load_rounds(grid, arguments, state, turn) ||
            !MultiTree<Reducer>(arguments, state, (*shared).tick, channel).run() ||
            !Launch::flush(state, arguments, turn))
          return false;
      }
      return true;
    });
  }
};

}  // namespace tutti
