#include "algos/clique_plan.hpp"

#include "algos/clique_launch.hpp"

namespace tutti {

extern const KernelVariant packet_series_kernel[], line_series_kernel[];
extern const KernelVariant line_series_ranks2_kernel[], line_series_ranks4_kernel[], line_series_ranks8_kernel[];

namespace {

int at_most(std::int64_t wanted, int limit) { return static_cast<int>(std::min<std::int64_t>(wanted, limit)); }

void enqueue(std::span<const PlannedCall> calls, Connections& connections, Launcher& launcher) {
  const Plan& plan = calls[0].plan;
  const auto launch = [&](const auto& mesh) { launch_over(mesh, calls[0], connections, launcher); };
  if (plan.protocol == ProtocolKind::Eager) return launch(connections.eager);
  if (plan.protocol == ProtocolKind::Staged) return launch(connections.staged);
  if (plan.protocol != ProtocolKind::Direct) return launch(connections.packets);
  DirectMesh mesh = connections.direct;
  mesh.placement = calls[0].placement.value();
  launch(mesh);
}

void enqueue_series(std::span<const PlannedCall> calls, Connections& connections, Launcher& launcher) {
  const Context& context = connections.resources.context();
  const ProtocolKind protocol = calls[0].plan.protocol;
  const KernelsBySize kernels{line_series_ranks2_kernel, line_series_ranks4_kernel, line_series_ranks8_kernel,
                              protocol == ProtocolKind::Packet ? packet_series_kernel : line_series_kernel};
  while (!calls.empty()) {
    SeriesArguments arguments{context, at_most(std::ssize(calls), kMaxSeriesCalls), connections.packets,
                              connections.eager};
    Blocks blocks = calls[0].plan.blocks;
    for (int i = 0; i < arguments.count; ++i) {
      arguments.calls[i] = calls[i].call();
      blocks.count = std::max(blocks.count, calls[i].plan.blocks.count);
      blocks.warps = std::max(blocks.warps, calls[i].plan.blocks.warps);
    }
    blocks.launch(launcher, kernels.of(protocol, context.ranks), &arguments);
    calls = calls.subspan(arguments.count);
  }
}

/// `rows` are those of one slice of every tile, laid end to end.
void share_among_warps(Plan& plan, std::int64_t rows, int depth, Blocks limit) {
  plan.tile_rows = at_most(divide_up(rows, limit.all_warps()), depth);
  plan.channels = at_most(divide_up(rows, plan.tile_rows), limit.all_warps());
  plan.blocks = spread_warps(plan.channels, limit);
}

void share_among_blocks(Plan& plan, std::int64_t rows, int depth, int slot_rows, Blocks limit) {
  const bool is_small = rows <= std::int64_t{limit.overlapping} * limit.warps * depth;
  plan.channels = at_most(divide_up(rows, depth * kWarpsBeforeNextBlock),
                          is_small ? std::min(limit.count, limit.overlapping) : limit.count);
  const std::int64_t channel_rows = divide_up(rows, plan.channels);
  plan.tile_rows = static_cast<int>(divide_up(channel_rows, divide_up(channel_rows, slot_rows)));
  // A block without a tile would meet no fault, and leave its share of the output unpoisoned.
  plan.channels = at_most(divide_up(rows, plan.tile_rows), plan.channels);
  plan.blocks = {plan.channels, at_most(divide_up(channel_rows, depth), limit.warps), limit.overlapping};
}

}  // namespace

Plan lay_out_in_clique(Plan plan, int slices, const PlanRequest& request, const Cliques& cliques, int slice_bytes) {
  const MemoryPlan& memory = cliques.memory;
  plan.enqueue = enqueue;
  plan.is_eager = plan.protocol == ProtocolKind::Eager;
  plan.hears_from_all = !plan.is_eager;

  const std::int64_t rows = divide_up(request.bytes, payload_bytes(plan.protocol) * slices);
  const int depth = batch_depth(plan.protocol, cliques.ranks());
  const Blocks room = plan.is_eager                 ? memory.eager_limit()
                      : uses_packets(plan.protocol) ? memory.packet_limit(cliques.lines)
                                                    : memory.limit;
  const Blocks limit = room.capped(request.max_blocks);
  if (uses_packets(plan.protocol)) {
    share_among_warps(plan, rows, depth, limit);
    if (plan.shape != Shape::Other) plan.enqueue_together = enqueue_series;
  } else {
    share_among_blocks(plan, rows, depth, slice_bytes / kRowBytes, limit);
  }

  plan.load.blocks = limit.count;
  if (plan.protocol != ProtocolKind::Direct)
    plan.load.tiles = static_cast<double>(divide_up(rows, std::int64_t{plan.tile_rows} * plan.channels));
  return plan;
}

}  // namespace tutti
