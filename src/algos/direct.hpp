// Collectives on registered windows. Reductions pull and copies push, so nothing is staged and every byte crosses a
// link once, or twice in an all-reduce and a large broadcast.
#pragma once
#include "algos/flow.hpp"
#include "algos/load.hpp"
#include "protocols/direct.hpp"

namespace tutti {

/// Whether a broadcast is large enough for the other ranks to help its root, at the price of one more semaphore.
TUTTI_HD constexpr bool relays(Kind kind, int ranks, std::int64_t bytes) {
  return kind == Kind::Broadcast && ranks > 2 && bytes >= 512 << 10;
}

struct Direct {
  static constexpr Shape kShape = Shape::Other;

  template <class Protocol, class Reducer>
  TUTTI_HD static bool run(Protocol& protocol, const Call& call, const Flow& flow, const Reducer& reducer) {
    if (!protocol.open()) return false;
    if constexpr (Reducer::kReduces) {
      pull<typename Protocol::Batch>(protocol.warp_group(call), call, protocol.placement(), flow, reducer);
    } else if (relays(flow.kind, flow.clique.ranks, call.bytes())) {
      if (!relay(protocol.warp_group(call), call, protocol.placement(), flow, protocol)) return false;
    } else {
      push<typename Protocol::Batch>(protocol.warp_group(call), call, protocol.placement(), flow);
    }
    return protocol.close();
  }

  /// A gather's or a scatter's root may work in place, so the ranks' offsets in a window need not agree.
  static constexpr bool performs(ProtocolKind /*protocol*/, Kind kind, int /*ranks*/) {
    return kind != Kind::Gather && kind != Kind::Scatter;
  }

  static constexpr int slices(Kind kind, int ranks) { return kind == Kind::AllReduce ? ranks : 1; }

  static constexpr Load load(ProtocolKind /*protocol*/, Kind kind, int ranks, double bytes) {
    const auto moving = [](int barriers, double link, double stored, double loaded, double memory) {
      return Load{.packet_hops = 1,
                  .semaphore_hops = barriers,
                  .link_bytes = link,
                  .block_bytes = leaving_blocks(stored, loaded),
                  .memory_bytes = memory};
    };
    const double others = ranks - 1;
    if (kind == Kind::AllReduce) return moving(1, 2 * bytes * others / ranks, bytes, bytes, 2 * bytes);
    if (relays(kind, ranks, static_cast<std::int64_t>(bytes)))
      return moving(2, bytes, 2 * bytes, bytes, bytes * (ranks + 2) / ranks);
    const double loaded = bytes * (reduces(kind) || scatters(kind) ? ranks : 1),
                 stored = bytes * (reduces(kind) ? 1 : ranks);
    return moving(1, bytes * others, stored, loaded, (loaded + stored) / (has_root(kind) ? ranks : 1));
  }

 private:
  using Rows = tutti::Rows<PlainRows>;

  /// In an all-reduce each rank reduces one slice and gives it to all. Otherwise a receiver reduces its own shard.
  template <class Batch, class Reducer>
  TUTTI_HD static void pull(WarpGroup warp_group, const Call& call, const Placement& placement, const Flow& flow,
                            const Reducer& reducer) {
    constexpr int kStepBytes = Batch::kDepth * kRowBytes;
    if (!flow.receives) return;
    const auto [rank, ranks] = flow.clique;
    const Clique first{0, ranks};  // No buffer is more this rank's own than another, so take them in rank order.
    const bool sliced = flow.kind == Kind::AllReduce;
    const std::int64_t slice = round_up(divide_up(call.bytes(), ranks), kRowBytes);
    const std::int64_t start = sliced ? rank * slice : 0;
    const std::int64_t end = sliced ? lesser(start + slice, call.bytes()) : call.bytes();

    for (std::int64_t at = start + warp_group.warp * kStepBytes; at < end; at += warp_group.warps * kStepBytes) {
      const Step step{0, Batch::kDepth};
      const Rows input(placement.inputs[0] + rank * flow.send_stride + at, end - at, kStepBytes,
                       placement.address_bits);
      const Rows output((sliced ? placement.outputs[0] : call.recv) + at, end - at, kStepBytes, placement.address_bits);
      Batch batch;
      batch.load(first, true, first.all(), step,
                 [&](int peer) { return input.moved(placement.inputs[peer] - placement.inputs[0]); });
      batch.reduce(first, step, reducer);
      batch.store_own(step, output);
      batch.store_own(first.all().when(sliced), step,
                      [&](int other) { return output.moved(placement.outputs[other + 1] - placement.outputs[0]); });
    }
  }

  template <class Batch>
  TUTTI_HD static void push(WarpGroup warp_group, const Call& call, const Placement& placement, const Flow& flow) {
    constexpr int kStepBytes = Batch::kDepth * kRowBytes;
    if (!flow.sends) return;
    const Clique clique = flow.clique;

    for (std::int64_t at = warp_group.warp * kStepBytes; at < call.bytes(); at += warp_group.warps * kStepBytes) {
      const Step step{0, Batch::kDepth};
      const Rows input(call.send + at, call.bytes() - at, kStepBytes, flow.send_stride);
      const Rows output(call.recv + clique.rank * flow.recv_stride + at, call.bytes() - at, kStepBytes,
                        placement.address_bits);
      Batch batch;
      batch.load(clique, true, flow.receivers.when(!flow.same_for_all), step,
                 [&](int rank) { return input.moved(rank * flow.send_stride); });
      batch.store_outgoing(flow.receivers, step, flow.same_for_all, [&](int other) {
        return output.moved(placement.outputs[clique.rank_of(other)] - call.recv);
      });
      if (!flow.in_place) batch.store_own(step, output);
    }
  }

  /// The root gives each step to one other rank, whose same warp passes it on to the rest. The message goes in a few
  /// parts, so that the two crossings overlap.
  template <class Protocol>
  TUTTI_HD static bool relay(WarpGroup warp_group, const Call& call, const Placement& placement, const Flow& flow,
                             const Protocol& protocol) {
    constexpr int kRows = 8, kBytes = kRows * kRowBytes, kMostParts = 8;
    const auto [rank, ranks] = flow.clique;
    const Clique root{call.signature.peer, ranks};
    const std::int64_t lap_bytes = warp_group.warps * kBytes;
    const std::int64_t part_bytes = round_up(divide_up(call.bytes(), kMostParts), lap_bytes * (ranks - 1));
    std::int64_t at = warp_group.warp * kBytes;
    int turn = warp_group.warp % (ranks - 1);

    for (int part = 1; (part - 1) * part_bytes < call.bytes(); ++part) {
      if (!flow.sends && !protocol.await_part(root.rank, part)) return false;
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
      if (flow.sends) protocol.announce_part(part);
    }
    return true;
  }
};

}  // namespace tutti
