// The phases of a tile that is cut into slices, one for each owner. Every rank is an owner except a root, whose links
// already carry the whole message once.
#pragma once
#include "algos/flow.hpp"
#include "algos/tiles.hpp"

namespace tutti {

template <class Protocol, class Reducer>
class SlicedTiles {
 public:
  TUTTI_HD SlicedTiles(Protocol& protocol, const Call& call, const Flow& flow, const Reducer& reducer)
      : protocol_(protocol), call_(call), flow_(flow), reducer_(reducer) {}

  /// With a root, no rank has rows for the same peer on both crossings, so the two share a round.
  TUTTI_HD Tiles tiles() const {
    return {slice_bytes() * (flow_.clique.ranks - (flow_.rooted ? 1 : 0)), flow_.rooted ? 1 : 2};
  }

  /// Senders give each owner its slice.
  TUTTI_HD bool scatter(Tile tile) {
    const Others to = other_owners().when(flow_.sends);
    batch_.forget();
    const bool sent = protocol_.each_step(rows(tile), batch_, [&](Step step) {
      // A protocol of one step keeps this rank's own slice in hand for the next phase.
      load(tile, step, Protocol::kOneStep && flow_.sends && is_owner(), to);
      if (!protocol_.send(inward(tile), to, step, batch_, /*send_own=*/false)) return false;
      if (has_result() && !flow_.in_place) store(tile, step, other_owners());
      return true;
    });
    if (sent) protocol_.publish(inward(tile));
    return sent;
  }

  /// Each owner reduces its slice and sends the result to the receivers, a step at a time.
  TUTTI_HD bool reduce_and_share(Tile tile) {
    const bool shared = protocol_.await(inward(tile)) && protocol_.each_step(rows(tile), batch_, [&](Step step) {
      return reduce(tile, step) && share(tile, step);
    });
    if (shared) protocol_.publish(outward(tile));
    return shared;
  }

  /// Leaves an owner's result in the batch's own rows. In a broadcast that is just what the root sent.
  TUTTI_HD bool reduce(Tile tile, Step step) {
    const Others from = flow_.senders.when(is_owner());
    if constexpr (!Protocol::kOneStep) load(tile, step, flow_.sends && is_owner(), {});
    if (!protocol_.receive(inward(tile), from, step, batch_)) return false;
    if constexpr (Reducer::kReduces) {
      if (is_owner()) batch_.reduce(flow_.clique, step, reducer_);
    } else {
      batch_.adopt(from, step);
    }
    return true;
  }

  TUTTI_HD bool share(Tile tile, Step step) {
    if (!protocol_.send(outward(tile), result_takers(), step, batch_, /*send_own=*/true)) return false;
    if (awaits_result() && is_owner()) batch_.store_own(step, output(tile).after(first_row(flow_.clique.rank)));
    return true;
  }

  /// Receivers store the other owners' results.
  TUTTI_HD bool gather(Tile tile) {
    return protocol_.await(outward(tile)) && protocol_.each_step(rows(tile), batch_, [&](Step step) {
      if (!protocol_.receive(outward(tile), result_givers(), step, batch_)) return false;
      store(tile, step, result_givers());
      return true;
    });
  }

  TUTTI_HD typename Protocol::Batch& batch() { return batch_; }

 private:
  using Rows = tutti::Rows<typename Protocol::Format>;
  static constexpr int kPayload = Protocol::Format::kPayloadBytes;

  // Who does what.
  TUTTI_HD int root() const { return call_.signature.peer; }
  TUTTI_HD bool is_owner() const { return !flow_.rooted || flow_.clique.rank != root(); }
  TUTTI_HD Others other_owners() const {
    return flow_.clique.all().without(flow_.clique.only(root()).when(flow_.rooted));
  }
  /// A broadcast's root has it from the start.
  TUTTI_HD bool has_result() const { return !Reducer::kReduces && flow_.sends; }
  TUTTI_HD bool awaits_result() const { return flow_.receives && !has_result(); }
  TUTTI_HD Others result_takers() const {
    return (Reducer::kReduces ? flow_.receivers : other_owners()).when(is_owner());
  }
  TUTTI_HD Others result_givers() const { return other_owners().when(awaits_result()); }

  // The two crossings.
  TUTTI_HD Round outward(Tile tile) const {
    return flow_.rooted ? Round{tile.round, result_takers(), result_givers()} : protocol_.round(tile.round + 1);
  }
  TUTTI_HD Round inward(Tile tile) const {
    const Round whole = protocol_.round(tile.round);
    if (!flow_.rooted) return whole;
    return {tile.round, whole.tell.without(result_takers()), whole.hear.without(result_givers()),
            /*is_last_part=*/false};
  }

  // Where the slices lie.
  TUTTI_HD int slice_bytes() const { return call_.tile_rows * kPayload; }
  TUTTI_HD int first_row(int owner) const {
    return (flow_.rooted && owner > root() ? owner - 1 : owner) * call_.tile_rows;
  }
  TUTTI_HD int left(Tile tile) const { return clamp_span(call_.bytes() - tile.offset); }
  TUTTI_HD int rows(Tile tile) const { return divide_up(lesser(slice_bytes(), left(tile)), kPayload); }
  TUTTI_HD Rows output(Tile tile) const { return {call_.recv + tile.offset, left(tile), tiles().bytes}; }

  TUTTI_HD void load(Tile tile, Step step, bool own, Others others) {
    const Rows input(call_.send + tile.offset, left(tile), tiles().bytes);
    // Staged kernels have no registers to spare for loading a shard in one wave.
    batch_.template load</*kOneShard=*/Protocol::kOneStep>(flow_.clique, own, others, step,
                                                           [&](int owner) { return input.after(first_row(owner)); });
    batch_.prepare(own, others, step, reducer_);
  }

  TUTTI_HD void store(Tile tile, Step step, Others others) {
    const Rows whole = output(tile);
    batch_.store(others, step, [&](int other) { return whole.after(first_row(flow_.clique.rank_of(other))); });
  }

  Protocol& protocol_;
  const Call& call_;
  const Flow& flow_;
  const Reducer& reducer_;
  typename Protocol::Batch batch_;
};

}  // namespace tutti
