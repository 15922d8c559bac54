// A small broadcast through hubs, whose root does not wait for the readers. Each block takes one stretch of it.
#pragma once
#include "algos/clique_kernel.hpp"
#include "algos/move_rows.hpp"
#include "protocols/broadcast_ring.hpp"

namespace tutti {

struct EagerBroadcastKernel {
  using Arguments = CallArguments<BroadcastMesh>;

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    const Context& context = arguments.context;
    const Call& call = arguments.call;
    grid.once([&] { record(context, call.signature); });
    const ChannelSlot slot = ChannelSlot::of_block(grid, grid.blocks > call.channels);
    PdlTrigger trigger(grid, arguments.triggers_early, /*logger_has_no_channel=*/false);
    if (!slot.exists()) trigger.heard_from_all();  // It has nobody to hear from.
    grid.pdl_wait();
    if (!(slot.exists() ? run_channel(arguments, slot.index, trigger) : Block::all(context.is_healthy())))
      poison(context, grid.warp_group(), &call, 1);
  }

 private:
  TUTTI_HD static bool run_channel(const Arguments& arguments, int channel, PdlTrigger& trigger) {
    const Call& call = arguments.call;
    const int stretch = call.tile_rows * kRowBytes, start = channel * stretch;
    const int bytes = lesser(static_cast<int>(call.bytes()) - start, stretch);
    const BroadcastRing ring(arguments.context, arguments.mesh, call.signature.peer, channel, bytes);
    if (!ring.await()) return false;
    trigger.heard_from_all();  // The call now ends whatever the peers do.

    const bool keeps_copy = !ring.is_root() || call.send != call.recv;
    move_rows(
        bytes, whole_block(),
        [&](Row& row, std::int64_t at, int left) {
          ring.is_root() ? Rows<PlainRows>(call.send + start + at, left).load(row) : ring.read(at, row);
        },
        [&](Row& row, std::int64_t at, int left) {
          if (ring.is_root()) ring.write(at, row);
          if (keeps_copy) Rows<PlainRows>(call.recv + start + at, left).store(row);
        });
    ring.publish();
    return true;
  }
};

}  // namespace tutti
