// Collectives on registered windows. Reductions pull and copies push, so nothing is staged and every byte crosses a
// link once, or twice in an all-reduce and a large broadcast.
#pragma once
#include "algos/flow.hpp"
#include "protocols/batch.hpp"
#include "protocols/channel.hpp"
#include "protocols/direct.hpp"
#include "protocols/poison.hpp"
#include "protocols/reducers.hpp"

namespace tutti {

/// Whether a broadcast is large enough for the other ranks to help its root, at the price of one more semaphore.
TUTTI_HD constexpr bool relays(Kind kind, int ranks, std::int64_t bytes) {
  return kind == Kind::Broadcast && ranks > 2 && bytes >= 512 << 10;
}

template <class Size, class Kinds, class Reducer>
struct DirectKernel {
  using Arguments = DirectArguments;
  using Batch = tutti::Batch<Size::kWidth>;
  using Rows = tutti::Rows<PlainRows>;

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    grid.once([&] { record(arguments.context, arguments.call.signature); });
    PdlTrigger trigger(grid, arguments.trigger, /*logger_has_no_channel=*/false);
    grid.pdl_wait();

    const DirectRound round(arguments, grid.block);
    if (round.open()) {
      trigger.heard_from_all();
      const Flow flow(Kinds::kind(arguments.call), arguments.call, Size::clique(arguments.context));
      bool going = true;
      if constexpr (Reducer::kReduces)
        pull(grid.warp_group(), arguments.call, arguments.placement, flow);
      else if (relays(Kinds::kind(arguments.call), flow.clique.ranks, arguments.call.bytes()))
        going = relay(grid.warp_group(), arguments.call, arguments.placement, flow, round);
      else
        push(grid.warp_group(), arguments.call, arguments.placement, flow);
      if (going && round.close()) return;
    }
    poison(arguments.context, grid.warp_group(), &arguments.call, 1);
  }

 private:
  static constexpr int kStepBytes = Batch::kDepth * kRowBytes;

  /// In an all-reduce each rank reduces one slice and gives it to all. Otherwise a receiver reduces its own shard.
  TUTTI_HD static void pull(WarpGroup warp_group, const Call& call, const Placement& placement, const Flow& flow) {
    if (!flow.receives) return;
    const auto [rank, ranks] = flow.clique;
    const Clique first{0, ranks};  // No buffer is more this rank's own than another, so take them in rank order.
    const bool sliced = Kinds::kind(call) == Kind::AllReduce;
    const std::int64_t slice = round_up(divide_up(call.bytes(), ranks), kRowBytes);
    const std::int64_t start = sliced ? rank * slice : 0;
    const std::int64_t end = sliced ? lesser(start + slice, call.bytes()) : call.bytes();
    const Reducer reducer(call, ranks);

    for (std::int64_t at = start + warp_group.warp * kStepBytes; at < end; at += warp_group.warps * kStepBytes) {
      const Step step{0, Batch::kDepth};
      const Rows input(placement.inputs[0] + rank * flow.send_stride + at, end - at, kStepBytes, placement.skew);
      const Rows output((sliced ? placement.outputs[0] : call.recv) + at, end - at, kStepBytes, placement.skew);
      Batch batch;
      batch.load(first, true, first.all(), step,
                 [&](int peer) { return input.moved(placement.inputs[peer] - placement.inputs[0]); });
      batch.reduce(first, step, reducer);
      batch.store_own(step, output);
      batch.store(first.all().when(sliced), step, true,
                  [&](int other) { return output.moved(placement.outputs[other + 1] - placement.outputs[0]); });
    }
  }

  TUTTI_HD static void push(WarpGroup warp_group, const Call& call, const Placement& placement, const Flow& flow) {
    if (!flow.sends) return;
    const Clique clique = flow.clique;

    for (std::int64_t at = warp_group.warp * kStepBytes; at < call.bytes(); at += warp_group.warps * kStepBytes) {
      const Step step{0, Batch::kDepth};
      const Rows input(call.send + at, call.bytes() - at, kStepBytes, flow.send_stride);
      const Rows output(call.recv + clique.rank * flow.recv_stride + at, call.bytes() - at, kStepBytes, placement.skew);
      Batch batch;
      batch.load(clique, true, flow.receivers.when(!flow.same_for_all), step,
                 [&](int rank) { return input.moved(rank * flow.send_stride); });
      batch.store(flow.receivers, step, flow.same_for_all,
                  [&](int other) { return output.moved(placement.outputs[clique.rank_of(other)] - call.recv); });
      if (!flow.in_place) batch.store_own(step, output);
    }
  }

  /// The root gives each step to one other rank, whose same warp passes it on to the rest. The message goes in a few
  /// parts, so that the two crossings overlap.
  TUTTI_HD static bool relay(WarpGroup warp_group, const Call& call, const Placement& placement, const Flow& flow,
                             const DirectRound& round) {
    constexpr int kRows = 8, kBytes = kRows * kRowBytes, kMostParts = 8;
    const auto [rank, ranks] = flow.clique;
    const Clique root{call.signature.peer, ranks};
    const std::int64_t lap_bytes = warp_group.warps * kBytes;
    const std::int64_t part_bytes = round_up(divide_up(call.bytes(), kMostParts), lap_bytes * (ranks - 1));
    std::int64_t at = warp_group.warp * kBytes;
    int turn = warp_group.warp % (ranks - 1);

    for (int part = 1; (part - 1) * part_bytes < call.bytes(); ++part) {
      if (!flow.sends && !round.await_part(root.rank, part)) return false;
      for (; at < lesser(part * part_bytes, call.bytes()); at += lap_bytes, turn = (turn + 1) % (ranks - 1)) {
        const int helper = root.rank_of(turn);
        if (!flow.sends && rank != helper) continue;
        Row rows[kRows];
        Rows((flow.sends ? call.send : call.recv) + at, call.bytes() - at, kBytes).load(rows);
        TUTTI_NO_UNROLL
        for (int peer = 0; peer < ranks; ++peer)
          if (flow.sends ? peer == helper || (peer == rank && !flow.in_place) : peer != helper && peer != root.rank)
            Rows(placement.outputs[peer] + at, call.bytes() - at, kBytes).store(rows);
      }
      if (flow.sends) round.announce_part(part);
    }
    return true;
  }
};

}  // namespace tutti
