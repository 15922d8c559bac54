// The copying collectives through host memory, by the GPU's copy engines, so that no block runs while data moves.
//
// In round n a rank copies tile n out to one half of its own staging memory, while it copies tile n - 1 in from the
// other half of each peer's. A barrier follows each round.
#include <cmath>
#include <vector>

#include "algos/copy.hpp"
#include "algos/copy_engine/kernels.hpp"
#include "algos/flow.hpp"
#include "algos/plan.hpp"
#include "protocols/resources/connections.hpp"

namespace tutti {
namespace {

using Copies = std::vector<Copy>;

/// What crosses the link in the time that a round takes to start and end.
constexpr double kBytesForARound = 512 << 10;

/// Keeps one call far from filling CUDA's queues, which would make it wait for the peers.
constexpr std::int64_t kMostTiles = 32;

/// Where a call's tiles lie in the staging memory. More overlap the two directions better, but each takes a barrier.
struct Cut {
  static constexpr std::int64_t kHalf = CopyStaging::kBytes / 2;

  Cut(Kind kind, std::int64_t bytes, int ranks) {
    const int shards = input_shards(kind, ranks);
    const std::int64_t room = kHalf / shards / kRowBytes * kRowBytes;
    const auto wanted = static_cast<std::int64_t>(std::sqrt(static_cast<double>(bytes) * shards / kBytesForARound));
    const std::int64_t count = std::max(divide_up(bytes, room), std::clamp<std::int64_t>(wanted, 1, kMostTiles));
    tile = round_up(divide_up(std::max<std::int64_t>(bytes, 1), count), kRowBytes);
    stride = scatters(kind) ? tile : 0;
  }

  /// Of the tile that starts at `at`, for `receiver`.
  std::int64_t offset(std::int64_t at, int receiver) const { return at / tile % 2 * kHalf + receiver * stride; }

  std::int64_t tile;
  std::int64_t stride;
};

class Rounds {
 public:
  Rounds(const Call& call, const Connections& connections, Launcher& launcher)
      : call_(call),
        resources_(connections.resources),
        launcher_(launcher),
        flow_(call.signature.kind, call, connections.staged.clique),
        cut_(flow_.kind, call.bytes(), flow_.clique.ranks),
        by_kernel_((flow_.sends && !resources_.device.is_gpu_memory(call.send)) ||
                   (flow_.receives && !resources_.device.is_gpu_memory(call.recv))) {}

  void enqueue() {
    const StreamBarrier& barrier = resources_.copy_staging->barrier();
    CopiesArguments arguments{resources_.context(), call_};
    for (int rank = 0; rank < flow_.clique.ranks; ++rank) arguments.stopped_words[rank] = barrier.stopped_word(rank);

    std::uint32_t round = 0;
    Blocks().launch(launcher_, before_copies_kernel, &arguments);
    for (std::int64_t at = 0; at < call_.bytes(); at += cut_.tile) {
      copy(at == 0 ? own_shard() : inward(at - cut_.tile), outward(at));
      barrier.meet(launcher_, ++round);
    }
    if (round > 0) copy(inward((round - 1) * cut_.tile), {});
    Blocks().launch(launcher_, after_copies_kernel, &arguments);
    barrier.leave(launcher_);
  }

 private:
  Copies own_shard() const {
    if (!flow_.sends || !flow_.receives || flow_.in_place) return {};
    const int self = flow_.clique.rank;
    return {{call_.recv + self * flow_.recv_stride, call_.send + self * flow_.send_stride, call_.signature.bytes}};
  }

  Copies outward(std::int64_t at) const {
    Copies copies = for_each(flow_.receivers.when(flow_.sends), [&](int rank) -> Copy {
      return {staging_of(flow_.clique.rank) + cut_.offset(at, rank), call_.send + rank * flow_.send_stride + at,
              length(at)};
    });
    if (flow_.same_for_all && !copies.empty()) return {copies[0]};
    return copies;
  }

  Copies inward(std::int64_t at) const {
    return for_each(flow_.senders.when(flow_.receives), [&](int rank) -> Copy {
      return {call_.recv + rank * flow_.recv_stride + at, staging_of(rank) + cut_.offset(at, flow_.clique.rank),
              length(at)};
    });
  }

  template <class CopyFor>
  Copies for_each(Others others, const CopyFor& copy_for) const {
    Copies copies;
    for (int other = 0; other < flow_.clique.ranks - 1; ++other)
      if (others.has(other)) copies.push_back(copy_for(flow_.clique.rank_of(other)));
    return copies;
  }

  /// CUDA copies from host memory to host memory on the calling thread, which would then wait for the peers.
  void copy(Copies in, Copies out) {
    if (by_kernel_ || in.empty()) {
      in.insert(in.end(), out.begin(), out.end());
      out.clear();
    }
    if (!by_kernel_) return launcher_.copy(in, out);
    for (const Copy& one : in) {
      const Call call = copying(one.to, one.from, one.bytes);
      resources_.plan.limit.launch(launcher_, copy_kernel, &call);
    }
  }

  std::byte* staging_of(int rank) const { return resources_.copy_staging->of(rank); }
  std::size_t length(std::int64_t at) const { return std::min(cut_.tile, call_.bytes() - at); }

  const Call call_;
  const Resources& resources_;
  Launcher& launcher_;
  const Flow flow_;
  const Cut cut_;
  const bool by_kernel_;
};

void enqueue(std::span<const PlannedCall> calls, Connections& connections, Launcher& launcher) {
  Rounds(calls[0].call(), connections, launcher).enqueue();
}

}  // namespace

std::optional<Plan> plan_copy_engine(const PlanRequest& request, const Cliques& cliques) {
  if (!cliques.has_copy_engines || !is_collective(request.kind) || reduces(request.kind)) return {};
  const std::int64_t tile = Cut(request.kind, request.bytes, cliques.ranks()).tile;
  const auto tiles = static_cast<double>(divide_up(request.bytes, tile));
  if (tiles > kMostTiles) return {};
  const int shards = has_shards(request.kind) ? cliques.ranks() - 1 : 1;
  return Plan{.enqueue = enqueue,
              .load = {.semaphore_hops = 1,
                       .tiles = tiles + 2,
                       .bookkeeping = 2 * tiles,
                       .link_bytes = static_cast<double>(request.bytes) * shards},
              .uses_copy_engines = true};
}

}  // namespace tutti
