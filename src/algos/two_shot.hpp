// Each rank owns a slice of every tile. Senders give it that slice, and it passes the result on to the receivers.
// Two link crossings. Serves all-reduce, where no rank sends more than twice the message. It also serves reduce and
// broadcast, whose root owns no slice because its links already carry the whole message once.
#pragma once
#include "algos/flow.hpp"
#include "protocols/batch.hpp"

namespace tutti {

template <class Protocol, class Reducer>
TUTTI_HD bool two_shot(Protocol& protocol, const Call& call, const Flow& flow, const Reducer& reducer) {
  using Rows = tutti::Rows<typename Protocol::Format>;
  constexpr int kPayload = Protocol::Format::kPayloadBytes;
  const Clique clique = flow.clique;
  const int root = call.signature.peer;
  const bool owns = !flow.rooted || clique.rank != root;
  const Others owners = clique.all().without(clique.only(root).when(flow.rooted));
  const auto first_row = [&](int owner) { return (flow.rooted && owner > root ? owner - 1 : owner) * call.tile_rows; };
  // A broadcast's root has the result from the start.
  const bool has_result = !Reducer::kReduces && flow.sends, awaits_result = flow.receives && !has_result;
  const Others to_owners = owners.when(flow.sends), from_owners = owners.when(awaits_result);
  const Others from_senders = flow.senders.when(owns);
  const Others to_receivers = (Reducer::kReduces ? flow.receivers : owners).when(owns);
  const int slice_bytes = call.tile_rows * kPayload, tile_bytes = slice_bytes * (clique.ranks - (flow.rooted ? 1 : 0));
  const int lap_bytes = call.channels * tile_bytes;

  for (std::int64_t at = protocol.channel() * tile_bytes; at < call.bytes(); at += lap_bytes) {
    const int left = clamp_span(call.bytes() - at);
    const int rows = divide_up(lesser(slice_bytes, left), kPayload);
    const Rows input(call.send + at, left, tile_bytes), output(call.recv + at, left, tile_bytes);
    // With a root, no member has rows for the same peer on both crossings, so the two share a round.
    Round in = protocol.open_round();
    const Round out = flow.rooted ? Round{in.number, to_receivers, from_owners} : protocol.open_round();
    if (flow.rooted) in = {in.number, in.tell.without(out.tell), in.hear.without(out.hear), /*is_last_part=*/false};
    typename Protocol::Batch batch;
    batch.forget();

    const auto load = [&](Step step, bool own, Others others) {
      // Staged kernels have no registers to spare for loading a shard in one wave.
      batch.template load</*kOneShard=*/Protocol::kOneStep>(clique, own, others, step,
                                                            [&](int owner) { return input.after(first_row(owner)); });
      batch.prepare(own, others, step, reducer);
    };
    const auto store = [&](Step step, Others others) {
      batch.store(others, step, false, [&](int other) { return output.after(first_row(clique.rank_of(other))); });
    };
    const auto scatter = [&](Step step) {
      load(step, Protocol::kOneStep && flow.sends && owns, to_owners);
      if (!protocol.send(in, to_owners, step, batch, false)) return false;
      if (has_result && !flow.in_place) store(step, owners);
      return true;
    };
    const auto pass_on = [&](Step step) {
      if constexpr (!Protocol::kOneStep) load(step, flow.sends && owns, {});
      if (!protocol.receive(in, from_senders, step, batch)) return false;
      if constexpr (Reducer::kReduces) {
        if (owns) batch.reduce(clique, step, reducer);
      } else {
        batch.adopt(from_senders, step);
      }
      if (!protocol.send(out, to_receivers, step, batch, true)) return false;
      if (awaits_result && owns) batch.store_own(step, output.after(first_row(clique.rank)));
      return true;
    };
    const auto gather = [&](Step step) {
      if (!protocol.receive(out, from_owners, step, batch)) return false;
      store(step, from_owners);
      return true;
    };
    if (!protocol.each_step(rows, batch, scatter) || !protocol.deliver(in) ||
        !protocol.each_step(rows, batch, pass_on) || !protocol.deliver(out) || !protocol.each_step(rows, batch, gather))
      return false;
  }
  return true;
}

}  // namespace tutti
