// Collectives through the NVSwitch (NVLink SHARP). A load brings the sum of all ranks' values, and a store goes to all
// ranks, so an all-reduce on n ranks puts 1 + 1/n of its size on each link in place of 2 - 2/n.
#pragma once
#include "algos/clique_kernel.hpp"
#include "algos/move_rows.hpp"
#include "protocols/multicast.hpp"

namespace tutti {

/// Stands where other kernels have a reducer, for a sum that the switch makes.
template <SwitchType kType>
struct SwitchSum {
  static constexpr bool kReduces = true;

  TUTTI_HD SwitchSum(const Call& /*call*/, int /*ranks*/) {}

  /// From a multicast address to a multicast address.
  TUTTI_HD static void reduce_to_all(std::byte* to, const std::byte* from, std::int64_t bytes, WarpGroup group) {
    move_rows(bytes, group, loader(from),
              [&](const Row& row, std::int64_t at, int left) { Multimem::store(to + at, row, left); });
  }

  /// From a multicast address to any ordinary one.
  TUTTI_HD static void reduce(std::byte* to, const std::byte* from, std::int64_t bytes, WarpGroup group) {
    move_rows(bytes, group, loader(from),
              [&](const Row& row, std::int64_t at, int left) { Rows<PlainRows>(to + at, left).store(row); });
  }

 private:
  TUTTI_HD static auto loader(const std::byte* from) {
    return [from](Row& row, std::int64_t at, int left) { Multimem::load_sum<kType>(row, from + at, left); };
  }
};

/// From any ordinary address to a multicast one.
TUTTI_HD void copy_to_all(std::byte* to, const std::byte* from, std::int64_t bytes, WarpGroup group) {
  move_rows(
      bytes, group, [&](Row& row, std::int64_t at, int left) { Rows<PlainRows>(from + at, left).load(row); },
      [&](const Row& row, std::int64_t at, int left) { Multimem::store(to + at, row, left); });
}

/// For ordinary buffers, which are copied to and from the inboxes tile by tile.
class StagedNvls {
 public:
  template <class Reducer>
  TUTTI_HD static bool run(MulticastProtocol& peers, const Call& call, const Flow& flow, const Reducer& /*reducer*/) {
    if (!peers.start()) return false;
    StagedNvls nvls(peers, call, flow);
    if constexpr (!Reducer::kReduces)
      return (peers.barrier() && nvls.share()) || peers.withdraw();
    else if (flow.kind == Kind::AllReduce)
      return nvls.all_reduce<Reducer>() || peers.withdraw();
    else
      return (nvls.reduce_scatter<Reducer>() && peers.barrier()) || peers.withdraw();
  }

 private:
  TUTTI_HD StagedNvls(MulticastProtocol& peers, const Call& call, const Flow& flow)
      : peers_(peers), call_(call), flow_(flow), slice_(call.tile_rows * kRowBytes) {}

  template <class Sum>
  TUTTI_HD bool all_reduce() {
    const int whole = slice_ * flow_.clique.ranks, own = slice_ * flow_.clique.rank;
    return for_each_tile(
        peers_, call_, {whole, 2},
        [&](Tile tile) {  // Each rank lays out its tile,
          copy_by_block(peers_.own_slot(tile.round), call_.send + tile.offset, left(tile.offset, whole));
          return publish(tile.round);
        },
        [&](Tile tile) {  // has the switch add one slice of all of them and give the sum to all,
          if (!peers_.await(tile.round)) return false;
          Sum::reduce_to_all(peers_.all_slots(tile.round + 1) + own, peers_.all_slots(tile.round) + own,
                             left(tile.offset + own, slice_), whole_block());
          return publish(tile.round + 1);
        },
        [&](Tile tile) {  // and takes the whole result.
          if (!peers_.await(tile.round + 1)) return false;
          copy_by_block(call_.recv + tile.offset, peers_.own_slot(tile.round + 1), left(tile.offset, whole));
          return true;
        });
  }

  template <class Sum>
  TUTTI_HD bool reduce_scatter() {
    return for_each_tile(
        peers_, call_, {slice_, 1},
        [&](Tile tile) {
          for (int rank = 0; rank < flow_.clique.ranks; ++rank)
            copy_by_block(slice_of(peers_.own_slot(tile.round), rank),
                          call_.send + rank * flow_.send_stride + tile.offset, left(tile.offset, slice_));
          return publish(tile.round);
        },
        [&](Tile tile) {
          if (!peers_.await(tile.round)) return false;
          Sum::reduce(call_.recv + tile.offset, slice_of(peers_.all_slots(tile.round), flow_.clique.rank),
                      left(tile.offset, slice_), whole_block());
          return true;
        });
  }

  /// An all-gather, or a broadcast, whose root has the only slice.
  TUTTI_HD bool share() {
    const int slices = flow_.rooted ? 1 : flow_.clique.ranks, own = flow_.rooted ? 0 : flow_.clique.rank;
    return for_each_tile(
        peers_, call_, {slice_, 1},
        [&](Tile tile) {
          if (flow_.sends)
            copy_to_all(slice_of(peers_.all_slots(tile.round), own), call_.send + tile.offset,
                        left(tile.offset, slice_), whole_block());
          return publish(tile.round);
        },
        [&](Tile tile) {
          if (!peers_.await(tile.round)) return false;
          for (int slice = 0; slice < slices; ++slice)
            if (!(slice == own && flow_.sends && flow_.in_place))
              copy_by_block(call_.recv + slice * flow_.recv_stride + tile.offset,
                            slice_of(peers_.own_slot(tile.round), slice), left(tile.offset, slice_));
          return true;
        });
  }

  TUTTI_HD std::byte* slice_of(std::byte* slot, std::ptrdiff_t slice) const { return slot + slice * slice_; }
  TUTTI_HD std::int64_t left(std::int64_t offset, std::int64_t most) const {
    return lesser(call_.bytes() - offset, most);
  }
  TUTTI_HD bool publish(std::uint64_t round) const {
    peers_.publish(round);
    return true;
  }

  MulticastProtocol& peers_;
  const Call& call_;
  const Flow& flow_;
  int slice_;  // Its bytes.
};

/// For windows, which have multicast addresses of their own.
struct DirectNvls {
  template <class Protocol, class Reducer>
  TUTTI_HD static bool run(Protocol& peers, const Call& call, const Flow& flow, const Reducer& /*reducer*/) {
    if (!peers.open()) return false;
    fence_aliases_in_block();
    const Placement& windows = peers.placement();
    const WarpGroup group = peers.warp_group(call);
    const int rank = flow.clique.rank;
    if constexpr (!Reducer::kReduces) {
      if (flow.sends) copy_to_all(windows.all_outputs + rank * flow.recv_stride, call.send, call.bytes(), group);
    } else if (flow.kind == Kind::ReduceScatter) {
      Reducer::reduce(call.recv, windows.all_inputs + rank * flow.send_stride, call.bytes(), group);
    } else {
      const std::int64_t slice = round_up(divide_up(call.bytes(), flow.clique.ranks), kRowBytes);
      const std::int64_t start = lesser(rank * slice, call.bytes());
      Reducer::reduce_to_all(windows.all_outputs + start, windows.all_inputs + start,
                             lesser(slice, call.bytes() - start), group);
    }
    if (!peers.close()) return false;
    fence_aliases_in_block();  // For the kernels that follow.
    return true;
  }
};

}  // namespace tutti

// clang-format off
#define TUTTI_NVLS_VARIANTS(X, name, ...) \
  X(name##_bf16, serving(kAnyKind, Reduction::Bf16Sum), CallKernel<__VA_ARGS__, AnyKind, SwitchSum<SwitchType::Bf16>>) \
  X(name##_f16, serving(kAnyKind, Reduction::F16Sum), CallKernel<__VA_ARGS__, AnyKind, SwitchSum<SwitchType::F16>>) \
  X(name##_f32, serving(kAnyKind, Reduction::F32Sum), CallKernel<__VA_ARGS__, AnyKind, SwitchSum<SwitchType::F32>>) \
  X(name##_copy, serving(kAnyKind, Reduction::Copy), CallKernel<__VA_ARGS__, AnyKind, Copier>)
// clang-format on
