// Collectives over a hierarchy of cliques. Each block is a channel, and takes its tiles through the phases that
// schedule.hpp describes.
#pragma once
#include "algos/levels/launch.hpp"
#include "algos/levels/two_level.hpp"

namespace tutti {

/// Stage s of a tile finishes its phase s - 1 and starts phase s. With overlap, each tick moves every tile in flight on
/// by one stage, so a host's links work on some while the network carries another. Two levels with one shot at the top
/// have three phases, and so four stages:
///
///   tick      0         1         2         3         4
///   tile 0    scatter   network   share     gather
///   tile 1              scatter   network   share     gather
///
/// Older tiles go first, but for one exception in stage_in. So no level has more than two rounds outstanding.
/// `begin()` is called once, just before the first data is touched. Returns false if the communicator stops.
template <class Channel, class Begin>
TUTTI_HD bool run_tiles(const Channel& channel, PdlTrigger& trigger, const Begin& begin) {
  const std::int64_t tiles = channel.tiles();
  const int phases = channel.phases(), lag = channel.may_overlap() && tiles > 1 ? 1 : 0;
  for (std::int64_t tick = 0; tick < tiles + lag * phases; ++tick) {
    channel.describe(tick, lag, tiles);
    if (tick == 0 && !begin()) return false;
    TUTTI_NO_UNROLL
    for (int turn = 0; turn <= phases; ++turn) {
      const int stage = lag == 1 ? channel.stage_in(turn) : turn;
      const std::int64_t tile = tick - lag * stage;
      if (tile < 0 || tile >= tiles) continue;
      if (stage > 0 && !channel.finish(stage - 1, tile)) return false;
      if (stage < phases) channel.start(stage, tile);
      // Each member of the top clique has by now heard from all the ranks below it.
      if (stage - 1 == channel.top_phase() && channel.takes(stage - 1, tile)) trigger.heard_from_all();
    }
  }
  return true;
}

/// Calls one after another. The kernel with AnyReducer takes any mixture of reductions and copies.
template <class PacketFormat, class Kinds, class Reducer>
class LevelsKernel {
 public:
  using Arguments = LevelsArguments;

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    LevelsLaunch::run(grid, arguments,
                      [&](ChannelSlot slot, PdlTrigger& trigger) { return run_calls(grid, arguments, slot, trigger); });
  }

 private:
  TUTTI_HD static bool run_calls(const Grid& grid, const Arguments& arguments, ChannelSlot slot, PdlTrigger& trigger) {
    BlockShared<LevelsState> shared;
    LevelsState& state = *shared;
    LevelsLaunch::load_view(arguments, state);

    const bool is_direct = arguments.calls[0].call.protocol == ProtocolKind::Direct;
    const auto begin = [&] {
      return LevelsLaunch::load_rounds(grid, arguments, state, slot) && (!is_direct || open(arguments, slot));
    };
    // Only calls of one channel share a launch, so each call has all that there are.
    for (int i = 0; i < arguments.count; ++i) {
      if (i > 0) Block::sync();
      copy_in_block(state.call, arguments.calls[i], sizeof(LevelsCall));
      Block::sync();
      if (!(state.call.tiling.is_two_level
                ? two_level_in_series(grid, arguments, state, slot)
                : run_tiles(LevelsChannel<PacketFormat, Reducer>(arguments, state, slot), trigger, begin)))
        return is_direct && withdraw(arguments, slot);
    }
    return (!is_direct || close(arguments, slot)) && LevelsLaunch::flush(state, arguments, slot);
  }

  /// Alone, such a call has a kernel of its own.
  static TUTTI_HD_COLD bool two_level_in_series([[maybe_unused]] Grid grid, [[maybe_unused]] const Arguments& arguments,
                                                [[maybe_unused]] const LevelsState& state,
                                                [[maybe_unused]] ChannelSlot slot) {
    if constexpr (std::is_same_v<PacketFormat, LinePackets> && std::is_same_v<Reducer, AnyReducer>) {
      const Level &local = state.view.level[0], &upper = state.view.level[1];
      const auto run_with = [&]<class Owners>(Owners owners) {
        PdlTrigger never;
        return two_level_all_reduce<Owners, Reducer>(arguments.context, state.call.call, local.packets, owners, slot,
                                                     never);
      };
      grid.pdl_wait();
      return Block::all(upper.has_packets
                            ? run_with(OwnersInHost(arguments.context, upper.packets, arguments.proxy, slot))
                            : run_with(OwnersAcrossHosts(arguments.context, upper.staged, arguments.proxy, slot)));
    }
    return false;
  }

  static TUTTI_HD_COLD bool open(const Arguments& arguments, ChannelSlot slot) {
    return Barriers(arguments.context, arguments.direct, slot,
                    Barriers::load_state(arguments.context, arguments.direct, slot))
        .open();
  }

  static TUTTI_HD_COLD bool close(const Arguments& arguments, ChannelSlot slot) {
    const Barriers protocol = barriers_of(arguments, slot);
    const bool closed = protocol.close();
    protocol.save_state();
    return closed;
  }

  static TUTTI_HD_COLD bool withdraw(const Arguments& arguments, ChannelSlot slot) {
    return barriers_of(arguments, slot).withdraw();
  }
};

}  // namespace tutti
