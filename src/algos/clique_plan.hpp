// Plans an algorithm that is written over a protocol, such as TwoShot. Its class has, besides `run`:
//
//   kShape                              OneShot or TwoShot if the levels and series kernels can stand in for it.
//   performs(protocol, kind, ranks)     Whether it serves such a call.
//   slices(kind, ranks)                 How many slices a tile has. Each is `tile_rows` long.
//   load(protocol, kind, ranks, bytes)  What it moves.
#pragma once
#include "algos/levels/plan.hpp"

namespace tutti {

struct KernelsBySize {
  Kernel ranks2, ranks4, ranks8, other_ranks;

  Kernel of(ProtocolKind protocol, int ranks) const {
    if (protocol == ProtocolKind::Packet) return other_ranks;
    return ranks == 2 ? ranks2 : ranks == 4 ? ranks4 : ranks == 8 ? ranks8 : other_ranks;
  }
};

/// Completes a plan that has its kernel, protocol, shape and load: shares the call among channels and blocks.
/// Where channels are blocks, a slice has at most `slice_bytes`.
Plan lay_out_in_clique(Plan plan, int slices, const PlanRequest& request, const Cliques& cliques, int slice_bytes);

template <class Class>
std::optional<Plan> plan_over(ProtocolKind protocol, const KernelsBySize& kernels, const PlanRequest& request,
                              const Cliques& cliques) {
  const auto [kind, ranks] = std::pair(request.kind, cliques.ranks());
  if (!is_collective(kind) || ranks == 1 || !cliques.has(protocol)) return {};
  if (protocol == ProtocolKind::Direct && !request.in_windows) return {};
  if (protocol == ProtocolKind::Eager && (!is_eager(kind, request.bytes) || cliques.memory.has_levels)) return {};
  if (cliques.memory.has_levels) {
    if (protocol == ProtocolKind::Direct) return plan_across_levels(protocol, request, cliques);
    return Class::kShape == Shape::Other ? std::nullopt : plan_across_levels(protocol, Class::kShape, request, cliques);
  }
  if (!Class::performs(protocol, kind, ranks)) return {};
  const Plan plan{.kernel = kernels.of(protocol, ranks),
                  .protocol = protocol,
                  .shape = Class::kShape,
                  .load = Class::load(protocol, kind, ranks, static_cast<double>(request.bytes))};
  return lay_out_in_clique(plan, Class::slices(kind, ranks), request, cliques, cliques.memory.staged.slot_bytes(0));
}

}  // namespace tutti
