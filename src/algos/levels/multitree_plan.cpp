// Plans the calls of multitree.hpp.
#include "algos/levels/plan.hpp"

namespace tutti {

extern const KernelVariant multitree_kernel[];

namespace {

/// Of the work of the same call's blocks by `levels`, which copy each network message in and out.
constexpr double kBlockWork = 0.75;

/// A lap is a tile for each channel. Takes as few as can be, and makes them equal. A tile's shards are whole hosts',
/// since a host that holds all of a tile is not sent it again.
Tiling cut(const PlanRequest& request, const Cliques& cliques, int owners) {
  const StagedLayout& layout = cliques.memory.staged;
  const MultiTreeLayout& trees = cliques.memory.trees;
  const int shards = Tiling::shards(request.kind, cliques.ranks()), run = std::min(shards, cliques.hierarchy.widest(0));
  const std::int64_t whole_slice = round_up(divide_up(request.bytes, owners), kRowBytes);
  const std::int64_t channel_bytes = divide_up(shards * whole_slice, trees.channels());
  const std::int64_t tile_bytes = divide_up(channel_bytes, divide_up(channel_bytes, trees.tile_bytes()));

  const int most_shards = std::min(shards, layout.slot_bytes(0) / kRowBytes);
  const std::int64_t tile_shards = std::clamp<std::int64_t>(tile_bytes / whole_slice, run, most_shards) / run * run;
  const std::int64_t longest = std::min(round_up(divide_up(tile_bytes, tile_shards), kRowBytes),
                                        trees.tile_bytes() / tile_shards / kRowBytes * kRowBytes);
  const std::int64_t slice = round_up(divide_up(whole_slice, divide_up(whole_slice, longest)), kRowBytes);
  return {static_cast<int>(slice), static_cast<std::uint8_t>(owners), false, static_cast<std::uint16_t>(tile_shards)};
}

/// The rows of each shard's slice that fit through level 0's inboxes at once.
int piece_rows(const Tiling& tiling, const StagedLayout& layout) {
  const int rows = tiling.slice_bytes / kRowBytes, most = layout.slot_bytes(0) / kRowBytes / tiling.tile_shards;
  return divide_up(rows, divide_up(rows, most));
}

/// Adapts the load of the same call by `levels`.
void adapt_load(Plan& plan, const PlanRequest& request, std::int64_t tiles, const Cliques& cliques) {
  const Hierarchy& hierarchy = cliques.hierarchy;
  const int all_channels = cliques.memory.trees.channels();
  Load& load = plan.load;
  load.blocks = std::min(plan.channels, plan.blocks.count);
  load.tiles = static_cast<double>(divide_up(tiles, all_channels));
  load.waits = Load::Waits::Hidden;  // Behind the tiles that are in flight.
  load.block_bytes *= kBlockWork;
  load.network_messages = 0;
  for (int level = 1, channels = all_channels; level < hierarchy.levels(); ++level) {
    const double members = hierarchy.widest(level);
    load.network_messages += load.tiles * std::max(channels, hierarchy.owners(level)) * 2 * (members - 1) / members;
    channels = divide_up(channels, hierarchy.owners(level));
  }

  // The busiest rank works as if every lap were full, and nothing overlaps the first tile's fill or the last one's
  // drain.
  load.network_bytes *= (load.tiles + 1) * all_channels / static_cast<double>(tiles);
  // A shard goes by way of its tile's owner, which may be no nearer to where it is wanted.
  if (scatters(request.kind) || plan.tiling.tile_shards > hierarchy.widest(0))
    load.network_bytes *= 1 + 1.0 / cliques.hosts;
}

}  // namespace

std::optional<Plan> plan_multitree(const PlanRequest& request, const Cliques& cliques) {
  const MemoryPlan& memory = cliques.memory;
  const Blocks limit = memory.limit.capped(request.max_blocks);
  if (!memory.trees.exists() || !is_collective(request.kind) || request.kind == Kind::AllToAll) return {};
  std::optional<Plan> plan = plan_across_levels(ProtocolKind::Staged, Shape::TwoShot, request, cliques);
  if (!plan) return {};

  plan->kernel = multitree_kernel;
  plan->tiling = cut(request, cliques, plan->tiling.owners);
  plan->tile_rows = piece_rows(plan->tiling, memory.staged);
  const std::int64_t tiles = plan->tiling.tiles(request.kind, cliques.ranks(), request.bytes);
  plan->channels = static_cast<int>(std::min<std::int64_t>(tiles, memory.trees.channels()));
  const int turns = divide_up(plan->channels, limit.count);
  plan->blocks = spread_blocks(plan->channels, limit).capped(turns > 1 ? divide_up(plan->channels, turns) : 0);
  plan->enqueue_together = nullptr;
  plan->hears_from_all = false;
  adapt_load(*plan, request, tiles, cliques);
  return plan;
}

}  // namespace tutti
