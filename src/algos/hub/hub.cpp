// Plans the kernel of kernel.hpp.
#include "algos/clique_launch.hpp"
#include "algos/clique_plan.hpp"
#include "algos/hub/kernel.hpp"

namespace tutti {

extern const KernelVariant hub_kernel[];

namespace {

/// Two fill one direction of a PCIe 5 link.
constexpr int kMostBlocks = 6;
/// A channel needs several tiles before its stages overlap, and a slice this long before all its warps have work.
constexpr int kTilesPerChannel = 4;
constexpr int kShortestSlice = 32 << 10;

void enqueue(std::span<const PlannedCall> calls, Connections& connections, Launcher& launcher) {
  launch_over(connections.hub, calls[0], connections, launcher);
}

/// Other algorithms send as much as they receive. Here the two differ, and the model is given their mean.
Load load_of(Kind kind, int ranks, int hubs, double bytes) {
  const bool is_all_reduce = kind == Kind::AllReduce;
  Load load = (is_all_reduce ? TwoShot::load : OneShot::load)(ProtocolKind::Staged, kind, ranks, bytes);
  load.waits = is_all_reduce ? Load::Waits::Overlapped : Load::Waits::Exposed;  // One wait a tile.
  load.bookkeeping = 1;
  if (hubs == 0 || hubs == ranks - 1 || kind == Kind::ReduceScatter) return load;
  const double slice = is_all_reduce ? bytes / ranks : bytes;
  const double received = kind == Kind::Broadcast ? 0 : load.link_bytes;
  const double sent = load.link_bytes - (ranks - 1 - hubs) * slice;
  load.link_bytes = (sent + received) / 2;
  return load;
}

}  // namespace

std::optional<Plan> plan_hub(const PlanRequest& request, const Cliques& cliques) {
  const auto [kind, ranks] = std::pair(request.kind, cliques.ranks());
  const bool is_served =
      kind == Kind::AllReduce || kind == Kind::ReduceScatter || kind == Kind::AllGather || kind == Kind::Broadcast;
  if (!is_served || ranks <= 2 || cliques.memory.has_levels) return {};

  PlanRequest capped = request;
  capped.max_blocks = request.max_blocks > 0 ? std::min(request.max_blocks, kMostBlocks) : kMostBlocks;
  const int slices = kind == Kind::AllReduce ? ranks : 1;
  const std::int64_t wanted = divide_up(request.bytes, std::int64_t{slices} * kMostBlocks * kTilesPerChannel);
  const int room = cliques.memory.staged.slot_bytes(0) / (kind == Kind::AllReduce ? 2 : 1);
  const auto slice_bytes = std::min<std::int64_t>(std::max<std::int64_t>(wanted + kRowBytes, kShortestSlice), room);

  Plan plan{.kernel = hub_kernel, .load = load_of(kind, ranks, cliques.hubs, static_cast<double>(request.bytes))};
  plan = lay_out_in_clique(plan, slices, capped, cliques, static_cast<int>(slice_bytes));
  plan.enqueue = enqueue;
  return plan;
}

}  // namespace tutti
