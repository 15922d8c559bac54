// Every sender gives each receiver its whole shard, and the receiver reduces or lays out what it gets.
// One link crossing. A link carries one shard, so an all-reduce sends ranks - 1 times its size.
#pragma once
#include "algos/flow.hpp"
#include "protocols/batch.hpp"

namespace tutti {

template <class Protocol, class Reducer>
TUTTI_HD bool one_shot(Protocol& protocol, const Call& call, const Flow& flow, const Reducer& reducer) {
  using Rows = tutti::Rows<typename Protocol::Format>;
  constexpr int kPayload = Protocol::Format::kPayloadBytes;
  const Clique clique = flow.clique;
  const Others to = flow.receivers.when(flow.sends), from = flow.senders.when(flow.receives);
  const Others apart = to.when(!flow.same_for_all);
  const bool keeps = flow.sends && flow.receives;
  const int tile_bytes = call.tile_rows * kPayload, lap_bytes = call.channels * tile_bytes;

  for (std::int64_t at = protocol.channel() * tile_bytes; at < call.bytes(); at += lap_bytes) {
    const int left = clamp_span(call.bytes() - at);
    const int rows = divide_up(lesser(tile_bytes, left), kPayload);
    const Rows input(call.send + at, left, tile_bytes, flow.send_stride);
    const Rows output(call.recv + at, left, tile_bytes, flow.recv_stride);
    const Round round = protocol.open_round();
    typename Protocol::Batch batch;
    batch.forget();

    const auto load = [&](Step step, bool own, Others others) {
      batch.load(clique, own, others, step, [&](int rank) { return input.moved(rank * flow.send_stride); });
      batch.prepare(own, others, step, reducer);
    };
    const auto send = [&](Step step) {
      load(step, flow.sends && (flow.same_for_all || Protocol::kOneStep), apart);
      if (!protocol.send(round, to, step, batch, flow.same_for_all)) return false;
      // With a shard for each receiver, enough loads are in flight already.
      if (Protocol::kOneStep && flow.sends && flow.same_for_all && left > lap_bytes)
        prefetch_tile(call.send + at + lap_bytes, lesser(left - lap_bytes, tile_bytes));
      return true;
    };
    const auto finish = [&](Step step) {
      if constexpr (!Protocol::kOneStep) load(step, keeps, {});
      if (!protocol.receive(round, from, step, batch)) return false;
      if constexpr (Reducer::kReduces) {
        if (flow.receives) batch.reduce(clique, step, reducer);
      } else {
        batch.store(from, step, false,
                    [&](int other) { return output.moved(clique.rank_of(other) * flow.recv_stride); });
      }
      if (keeps && (Reducer::kReduces || !flow.in_place))
        batch.store_own(step, output.moved(clique.rank * flow.recv_stride));
      return true;
    };
    if (!protocol.each_step(rows, batch, send) || !protocol.deliver(round) || !protocol.each_step(rows, batch, finish))
      return false;
  }
  return true;
}

}  // namespace tutti
