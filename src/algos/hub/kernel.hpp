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

      // Stores to a peer do not wait, and would starve the loads if they ran ahead. So each turn has some of both.
      for (int turn = 0; turn < flow_.clique.ranks - 1; ++turn) {
        for (int half = 0; half < 2; ++half) {  // While the even warps write, the odd ones read.
          if ((half + Block::warp()) % 2 == 0) {
            if (exists(newest)) Reducer::kReduces ? scatter(newest, out, turn) : share(newest, out, turn);
            continue;
          }
          if constexpr (Reducer::kReduces)
            if (exists(newest - lap)) reduce(newest - lap, in, out, turn);
          if (exists(newest - lag) && flow_.kind != Kind::ReduceScatter) gather(newest - lag, in, turn);
        }
      }
      if (sends) peers_.publish(out);
    }
    return true;
  }

 private:
  /// Gives an owner its slice of the input.
  TUTTI_HD void scatter(std::int64_t tile, Round out, int turn) const {
    const int rank = peer_in(turn);
    const std::byte* const from = call_.send + rank * flow_.send_stride + start(tile, rank);
    std::byte* const to = peers_.outbox(flow_.clique.other_of(rank), out);
    move_rows(
        length(tile, rank), warps_in(turn),
        [&](Row& row, std::int64_t at, int left) { Rows<PlainRows>(from + at, left).load(row); },
        [&](Row& row, std::int64_t at, int) {
          if (reducer_.alters_input()) reducer_.prepare(row);
          PlainRows::write(to + at, row);
        });
  }

  /// Reduces one turn's rows of this rank's slice, and in an all-reduce gives the result to the hubs.
  TUTTI_HD void reduce(std::int64_t tile, Round in, Round out, int turn) const {
    const Clique clique = flow_.clique;
    const int bytes = length(tile, clique.rank);
    const Rows<PlainRows> input(call_.send + clique.rank * flow_.send_stride + start(tile, clique.rank), bytes);
    const Rows<PlainRows> output(call_.recv + start(tile, clique.rank), bytes);
    HubProtocol::Batch batch;
    for (int row = turn * Block::warps() + Block::warp(); row * kRowBytes < bytes;
         row += (clique.ranks - 1) * Block::warps()) {
      const Step step{row, 1}, shared{call_.tile_rows + row, 1};
      batch.forget();
      batch.load(clique, /*own=*/true, {}, step, [&](int) { return input; });
      batch.prepare(/*own=*/true, {}, step, reducer_);
      peers_.receive(in, clique.all(), step, batch);
      batch.reduce(clique, step, reducer_);
      peers_.send(out, peers_.hubs().when(is_all_reduce()), shared, batch, /*send_own=*/true);
      batch.store_own(step, output);
    }
  }

  /// Gives a hub this rank's input. In the last turn it keeps a copy too.
  TUTTI_HD void share(std::int64_t tile, Round out, int turn) const {
    if (!flow_.sends) return;
    const int self = flow_.clique.rank, other = flow_.clique.other_of(peer_in(turn));
    if (peers_.hubs().has(other)) copy(peers_.outbox(other, out), call_.send + tile, length(tile, self), turn);
    if (!flow_.in_place && turn == flow_.clique.ranks - 2)
      copy(call_.recv + self * flow_.recv_stride + tile, call_.send + tile, length(tile, self), turn + 1);
  }

  /// Takes what a peer has shared.
  TUTTI_HD void gather(std::int64_t tile, Round in, int turn) const {
    const int rank = peer_in(turn), other = flow_.clique.other_of(rank);
    if (!flow_.senders.has(other)) return;
    copy(call_.recv + rank * flow_.recv_stride + start(tile, rank),
         peers_.shared_inbox(other, in) + (is_all_reduce() ? slice_ : 0), length(tile, rank), turn);
  }

  TUTTI_HD void copy(std::byte* to, const std::byte* from, int bytes, int turn) const {
    const WarpGroup warps = warps_in(turn);
    copy_rows(to, from, bytes, warps.warp, warps.warps);
  }

  /// From the next rank onwards, so that no two ranks start with the same.
  TUTTI_HD int peer_in(int turn) const { return (flow_.clique.rank + 1 + turn) % flow_.clique.ranks; }

  /// A short slice has work for only the first few, so each turn starts with other warps.
  TUTTI_HD WarpGroup warps_in(int turn) const {
    const int step = greater(Block::warps() / (flow_.clique.ranks - 1), 1);
    return {(Block::warp() + turn * step) % Block::warps(), Block::warps()};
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
