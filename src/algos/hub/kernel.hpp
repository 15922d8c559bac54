// Collectives for PCIe and host memory, where ranks share their links. Bytes that all ranks need are written once for
// each hub, a rank takes its peers in turn, and its writes and reads overlap, so that both directions of its link work.
//
// Each round has a stage of each of three tiles. It scatters one, reduces and shares the one before, and gathers the
// one before that. A slot holds the scattered slice, and then the shared one. A channel writes a round only after it
// has heard the one before, so the staged protocol's buffers are safe.
#pragma once
#include "algos/clique_kernel.hpp"
#include "algos/move_rows.hpp"
#include "protocols/hub.hpp"

namespace tutti {

template <class Reducer>
class HubTiles {
 public:
  TUTTI_HD HubTiles(HubProtocol& peers, const Call& call, const Flow& flow, const Reducer& reducer)
      : peers_(peers), call_(call), flow_(flow), reducer_(reducer), slice_(call.tile_rows * kRowBytes) {}

  TUTTI_HD bool run() {
    const int tile = slice_ * (is_all_reduce() ? flow_.clique.ranks : 1), lap = call_.channels * tile;
    const int lag = is_all_reduce() ? 2 * lap : lap;  // From a tile's first stage to its last.
    for (std::int64_t newest = peers_.channel() * tile; newest - lag < call_.bytes(); newest += lap) {
      const Round in = peers_.round(peers_.rounds());
      if (newest >= lap && !peers_.await(in)) return false;
      const bool sends = newest + lap - lag < call_.bytes();
      const Round out = sends ? peers_.open_round() : in;

      if constexpr (Reducer::kReduces)
        if (exists(newest - lap)) reduce(newest - lap, in, out);
      for (int half = 0; half < 2; ++half) {  // While the even warps write, the odd ones read.
        if ((half + Block::warp()) % 2 == 0) {
          if (exists(newest)) Reducer::kReduces ? scatter(newest, out) : share(newest, out);
        } else if (exists(newest - lag) && flow_.kind != Kind::ReduceScatter) {
          gather(newest - lag, in);
        }
      }
      if (sends) peers_.publish(out);
    }
    return true;
  }

 private:
  /// Gives each owner its slice of the input.
  TUTTI_HD void scatter(std::int64_t tile, Round out) const {
    each_peer([&](int rank, int other) {
      const std::byte* const from = call_.send + rank * flow_.send_stride + start(tile, rank);
      std::byte* const to = peers_.outbox(other, out);
      move_rows(
          length(tile, rank), whole_block(),
          [&](Row& row, std::int64_t at, int left) { Rows<PlainRows>(from + at, left).load(row); },
          [&](Row& row, std::int64_t at, int) {
            if (reducer_.alters_input()) reducer_.prepare(row);
            PlainRows::write(to + at, row);
          });
    });
  }

  /// Reduces this rank's slice, and in an all-reduce gives the result to the hubs.
  TUTTI_HD void reduce(std::int64_t tile, Round in, Round out) const {
    const Clique clique = flow_.clique;
    const int bytes = length(tile, clique.rank);
    const Rows<PlainRows> input(call_.send + clique.rank * flow_.send_stride + start(tile, clique.rank), bytes);
    const Rows<PlainRows> output(call_.recv + start(tile, clique.rank), bytes);
    HubProtocol::Batch batch;
    peers_.each_step(divide_up(bytes, kRowBytes), batch, [&](Step step) {
      batch.load(clique, /*own=*/true, {}, step, [&](int) { return input; });
      batch.prepare(/*own=*/true, {}, step, reducer_);
      peers_.receive(in, clique.all(), step, batch);
      batch.reduce(clique, step, reducer_);
      const Step shared{call_.tile_rows + step.first, step.rows};
      peers_.send(out, peers_.hubs().when(is_all_reduce()), shared, batch, /*send_own=*/true);
      batch.store_own(step, output);
    });
  }

  /// Gives the hubs this rank's input, and keeps a copy.
  TUTTI_HD void share(std::int64_t tile, Round out) const {
    if (!flow_.sends) return;
    const int self = flow_.clique.rank;
    const std::byte* const from = call_.send + tile;
    each_peer([&](int, int other) {
      if (peers_.hubs().has(other)) copy_by_block(peers_.outbox(other, out), from, length(tile, self));
    });
    if (!flow_.in_place) copy_by_block(call_.recv + self * flow_.recv_stride + tile, from, length(tile, self));
  }

  /// Takes what the others have shared.
  TUTTI_HD void gather(std::int64_t tile, Round in) const {
    each_peer([&](int rank, int other) {
      if (flow_.senders.has(other))
        copy_by_block(call_.recv + rank * flow_.recv_stride + start(tile, rank),
                      peers_.shared_inbox(other, in) + (is_all_reduce() ? slice_ : 0), length(tile, rank));
    });
  }

  /// From the next rank onwards, so that no two ranks start with the same.
  template <class Visit>
  TUTTI_HD void each_peer(const Visit& visit) const {
    for (int turn = 1; turn < flow_.clique.ranks; ++turn) {
      const int rank = (flow_.clique.rank + turn) % flow_.clique.ranks;
      visit(rank, flow_.clique.other_of(rank));
    }
  }

  TUTTI_HD bool is_all_reduce() const { return Reducer::kReduces && flow_.kind == Kind::AllReduce; }
  TUTTI_HD bool exists(std::int64_t tile) const { return tile >= 0 && tile < call_.bytes(); }

  // Where a rank's slice of a tile lies in its shard. An all-reduce's last tile is cut evenly too.
  TUTTI_HD int slice_of(std::int64_t tile) const {
    if (!is_all_reduce()) return slice_;
    return lesser(round_up(divide_up(clamp_span(call_.bytes() - tile), flow_.clique.ranks), kRowBytes), slice_);
  }
  TUTTI_HD std::int64_t start(std::int64_t tile, int rank) const {
    return lesser(tile + (is_all_reduce() ? rank * slice_of(tile) : 0), call_.bytes());
  }
  TUTTI_HD int length(std::int64_t tile, int rank) const {
    return lesser(clamp_span(call_.bytes() - start(tile, rank)), slice_of(tile));
  }

  HubProtocol& peers_;
  const Call& call_;
  const Flow& flow_;
  const Reducer& reducer_;
  int slice_;  // Its bytes.
};

struct Hub {
  template <class Reducer>
  TUTTI_HD static bool run(HubProtocol& peers, const Call& call, const Flow& flow, const Reducer& reducer) {
    return peers.is_healthy() && HubTiles(peers, call, flow, reducer).run();
  }
};

}  // namespace tutti
