// Plans the kernels of this folder.
#include "algos/clique_launch.hpp"
#include "algos/clique_plan.hpp"
#include "algos/hub/kernel.hpp"

namespace tutti {

extern const KernelVariant hub_kernel[], eager_broadcast_kernel[];

namespace {

// Fitted on the test GPU.
constexpr double kBookkeeping = 4;
/// Of the time of the lighter direction, what the heavier one hides.
constexpr double kOverlap = 0.5;

/// A channel's first tile only writes and its last only reads, so more tiles overlap better. But each costs a fence and
/// a wait for all peers. A reduce-scatter, which writes as much as it reads, gains most. A broadcast's ranks do only
/// one.
std::int64_t wanted_slice(Kind kind, int ranks, std::int64_t bytes) {
  const int tiles = kind == Kind::ReduceScatter ? 16 : 8;
  const int shortest = kind == Kind::Broadcast   ? 192 << 10
                       : kind == Kind::AllGather ? 32 << 10
                                                 : (48 << 10) / (ranks - 1);
  return std::max<std::int64_t>(divide_up(bytes, kPcieBlocks * tiles) + kRowBytes, shortest);
}

void enqueue(std::span<const PlannedCall> calls, Connections& connections, Launcher& launcher) {
  launch_over(connections.hub, calls[0], connections, launcher);
}

/// Other algorithms send as much as they receive. Here the two differ, and the model is given their mean.
Load load_of(const PlanRequest& request, const Cliques& cliques, const Load& laid_out) {
  const auto [kind, ranks, bytes] = std::tuple(request.kind, cliques.ranks(), static_cast<double>(request.bytes));
  const bool is_all_reduce = kind == Kind::AllReduce;
  Load load = (is_all_reduce ? TwoShot::load : OneShot::load)(ProtocolKind::Staged, kind, ranks, bytes);
  load.blocks = laid_out.blocks;
  load.tiles = laid_out.tiles;
  load.waits = is_all_reduce ? Load::Waits::Overlapped : Load::Waits::Exposed;  // One wait a tile.
  load.bookkeeping = reduces(kind) ? 2 * kBookkeeping : kBookkeeping;
  if (cliques.hubs == 0 || (cliques.hubs == ranks - 1 && !cliques.in_host_memory)) return load;

  const double shared = kind == Kind::ReduceScatter ? 0 : is_all_reduce ? bytes / ranks : bytes;
  const double sent = load.link_bytes - (ranks - 1 - cliques.hubs) * shared;
  double received = load.link_bytes;
  if (kind == Kind::Broadcast && ranks > 2) received = 0;
  // The rate of host memory is for one direction after the other. A pair's reduce-scatter has too few loads in flight.
  const bool overlaps = cliques.in_host_memory && (ranks > 2 || kind != Kind::ReduceScatter);
  const double hidden = overlaps ? kOverlap * std::min(sent, received) * (1 - 1 / load.tiles) : 0;
  load.link_bytes = (sent + received - hidden) / 2;
  return load;
}

void enqueue_eager(std::span<const PlannedCall> calls, Connections& connections, Launcher& launcher) {
  launch_over(connections.broadcasts, calls[0], connections, launcher);
}

/// Eight calls of 32 KiB fit in the rings, or two of the largest.
std::optional<Plan> plan_eager_broadcast(const PlanRequest& request, const Cliques& cliques) {
  constexpr int kLeastRows = BroadcastMesh::kRingBytes / 8 / kRowBytes;
  const int rows = static_cast<int>(divide_up(request.bytes, kRowBytes));
  const int tile_rows = std::max(divide_up(rows, BroadcastMesh::kChannels), kLeastRows);
  const int channels = divide_up(rows, tile_rows);
  const Blocks limit = cliques.memory.limit.capped(request.max_blocks);
  if (limit.count < channels) return {};
  return Plan{.enqueue = enqueue_eager,
              .kernel = eager_broadcast_kernel,
              .blocks = spread_blocks(channels, limit),
              .channels = channels,
              .tile_rows = tile_rows,
              .load = {.semaphore_hops = 1, .link_bytes = static_cast<double>(request.bytes)},
              .is_eager = true,
              .hears_from_all = true};
}

}  // namespace

std::optional<Plan> plan_hub(const PlanRequest& request, const Cliques& cliques) {
  const auto [kind, ranks] = std::pair(request.kind, cliques.ranks());
  const bool is_served =
      kind == Kind::AllReduce || kind == Kind::ReduceScatter || kind == Kind::AllGather || kind == Kind::Broadcast;
  if (!is_served || ranks == 1 || cliques.memory.has_levels) return {};
  if (is_eager(kind, request.bytes) && !cliques.lines)
    if (std::optional<Plan> plan = plan_eager_broadcast(request, cliques)) return plan;

  PlanRequest capped = request;
  capped.max_blocks = request.max_blocks > 0 ? std::min(request.max_blocks, kPcieBlocks) : kPcieBlocks;
  const int slices = kind == Kind::AllReduce ? ranks : 1;
  const int room = cliques.memory.staged.slot_bytes(0) / (kind == Kind::AllReduce ? 2 : 1);
  const auto slice_bytes = std::min<std::int64_t>(wanted_slice(kind, ranks, request.bytes / slices), room);

  Plan plan{.kernel = hub_kernel};
  plan = lay_out_in_clique(plan, slices, capped, cliques, static_cast<int>(slice_bytes));
  plan.blocks.warps = std::min(plan.tile_rows * (ranks - 1), cliques.memory.limit.warps);
  plan.load = load_of(request, cliques, plan.load);
  plan.enqueue = enqueue;
  return plan;
}

}  // namespace tutti
