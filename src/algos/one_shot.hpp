// Every sender gives each receiver its whole block, and the receiver reduces or lays out what it gets.
// One link crossing. A link carries one block, so an all-reduce sends ranks - 1 times its size.
#pragma once
#include "algos/batch.hpp"
#include "algos/flow.hpp"

namespace tutti {

template <class Wire, class Reducer>
TUTTI_HD bool one_shot(Wire& wire, const Call& call, const Flow& flow, const Reducer& reducer) {
  using Rows = tutti::Rows<typename Wire::Format>;
  constexpr int kPayload = Wire::Format::kPayloadBytes;
  const Seating seat = flow.seat;
  const Others to = flow.receivers.when(flow.sends), from = flow.senders.when(flow.receives);
  const Others apart = to.when(!flow.same_for_all);
  const bool keeps = flow.sends && flow.receives;
  const int tile_bytes = call.tile_rows * kPayload, lap_bytes = call.lanes * tile_bytes;

  for (std::int64_t at = wire.lane() * tile_bytes; at < call.bytes(); at += lap_bytes) {
    const int left = within_horizon(call.bytes() - at);
    const int rows = divide_up(lesser(tile_bytes, left), kPayload);
    const Rows input(call.send + at, left, tile_bytes, flow.send_stride);
    const Rows output(call.recv + at, left, tile_bytes, flow.recv_stride);
    const Round round = wire.open_round();
    typename Wire::Batch batch;
    batch.forget();

    const auto load = [&](Step step, bool own, Others others) {
      batch.load(seat, own, others, step, [&](int rank) { return input.moved(rank * flow.send_stride); });
      batch.prepare(own, others, step, reducer);
    };
    const auto send = [&](Step step) {
      load(step, flow.sends && (flow.same_for_all || Wire::kOneStep), apart);
      if (!wire.send(round, to, step, batch, flow.same_for_all)) return false;
      // With a block for each receiver, enough loads are in flight already.
      if (Wire::kOneStep && flow.sends && flow.same_for_all && left > lap_bytes)
        prefetch_tile(call.send + at + lap_bytes, lesser(left - lap_bytes, tile_bytes));
      return true;
    };
    const auto finish = [&](Step step) {
      if constexpr (!Wire::kOneStep) load(step, keeps, {});
      if (!wire.receive(round, from, step, batch)) return false;
      if constexpr (Reducer::kReduces) {
        if (flow.receives) batch.reduce(seat, step, reducer);
      } else {
        batch.store(from, step, false, [&](int other) { return output.moved(seat.rank_of(other) * flow.recv_stride); });
      }
      if (keeps && (Reducer::kReduces || !flow.in_place))
        batch.store_own(step, output.moved(seat.rank * flow.recv_stride));
      return true;
    };
    if (!wire.each_step(rows, batch, send) || !wire.deliver(round) || !wire.each_step(rows, batch, finish))
      return false;
  }
  return true;
}

}  // namespace tutti
