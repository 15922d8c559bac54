// How a kernel over the levels starts and ends, whatever its algorithm.
#pragma once
#include "algos/levels/channel.hpp"
#include "protocols/poison.hpp"

namespace tutti {

class LevelsLaunch {
 public:
  using Arguments = LevelsArguments;

  /// Logs the calls, runs `run_calls(slot, trigger)` on each channel, and poisons the outputs if that returns false.
  template <class RunCalls>
  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments, const RunCalls& run_calls) {
    const Context& context = arguments.context;
    grid.once([&] {
      if (Warp::thread() == 0)
        context.log.record(arguments.count, [&](int i) { return arguments.calls[i].call.signature; });
    });
    const ChannelSlot slot = ChannelSlot::of_block(grid, arguments.has_spare_block);
    PdlTrigger trigger(grid, arguments.triggers_early, /*logger_has_no_channel=*/false);
    if (!slot.exists()) {
      trigger.heard_from_all();  // It has nobody to hear from.
      grid.pdl_wait();
      if (Block::all(context.is_healthy())) return;
    } else if (run_calls(slot, trigger)) {
      return;
    }
    give_up(grid.warp_group(), arguments);
  }

  /// The block syncs before it reads the state.
  TUTTI_HD static void load_view(const Arguments& arguments, LevelsState& state) {
    copy_in_block(state.view, *arguments.view, arguments.view_bytes);
    for (int i = Block::thread(); i < LevelsState::kMaxLevels * kMaxPeers; i += Block::threads())
      state.tickets[i / kMaxPeers][i % kMaxPeers] = 0;
  }

  /// Also waits for the previous kernel, as late as possible. Refuses after a fault.
  TUTTI_HD static bool load_rounds(const Grid& grid, const Arguments& arguments, LevelsState& state, ChannelSlot slot) {
    grid.pdl_wait();
    const std::uint64_t broken = load_relaxed(arguments.context.broken);
    for (int number = Warp::thread(); number < state.view.levels; number += kWarpThreads) {
      const Level& level = state.view.level[number];
      const bool has_packets = level.has_packets && slot.warp < level.packets.channels_per_block;
      const std::uint64_t staged = level.staged.rounds[slot.index];
      const std::uint64_t packets = has_packets ? level.packets.rounds[level.packets.slot_of(slot)] : 0;
      state.rounds[number][slot.warp] = {packets, staged, staged};
    }
    return Block::all(broken == 0);
  }

  TUTTI_HD static bool flush(const LevelsState& state, const Arguments& arguments, ChannelSlot slot) {
    for (int level = 1; arguments.proxy.ring != nullptr && level < state.view.levels; ++level) {
      const StagedProtocol<UpTo<kMaxPeers>> protocol(arguments.context, state.view.level[level].staged, slot, {});
      if (!protocol.flush(arguments.proxy, state.tickets[level])) return false;
    }
    return true;
  }

 private:
  static TUTTI_HD_COLD void give_up(WarpGroup warp_group, const Arguments& arguments) {
    const Poison poison(arguments.context, warp_group);
    for (int i = 0; i < arguments.count; ++i) poison.fill(arguments.calls[i].call, arguments.context);
  }
};

}  // namespace tutti
