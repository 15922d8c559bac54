// Plans the kernels of kernel.hpp, where the settings allow the switch to do the call.
#include "algos/clique_launch.hpp"
#include "algos/clique_plan.hpp"
#include "algos/nvls/kernel.hpp"

namespace tutti {

extern const KernelVariant staged_nvls_kernel[], direct_nvls_kernel[];

namespace {

bool is_allowed(const PlanRequest& request, MulticastUses uses) {
  if (request.kind == Kind::AllReduce || request.kind == Kind::ReduceScatter)
    return uses.reduces && request.is_float_sum;
  return uses.copies && (request.kind == Kind::AllGather || request.kind == Kind::Broadcast);
}

void enqueue_staged(std::span<const PlannedCall> calls, Connections& connections, Launcher& launcher) {
  const Resources& resources = connections.resources;
  MulticastMesh mesh{connections.staged, resources.multicast->own_inboxes(), resources.multicast->all_inboxes()};
  mesh.slot_bytes = MulticastMesh::slot_bytes_for(resources.plan.limit.count);
  launch_over(mesh, calls[0], connections, launcher);
}

/// A rank's own values go to the switch and back too.
Load load_of(Kind kind, int ranks, double bytes, bool is_direct) {
  const double input = bytes * input_shards(kind, ranks), output = bytes * output_shards(kind, ranks);
  const double slice = kind == Kind::AllReduce ? bytes / ranks : bytes;
  const double copied = is_direct ? 0 : (reduces(kind) ? input : 0) + (kind == Kind::ReduceScatter ? 0 : output);
  return {.packet_hops = is_direct ? 1 : 0,
          .semaphore_hops = is_direct ? 1 : 2,
          .waits = Load::Waits::Overlapped,
          .bookkeeping = 1,  // The fences.
          .link_bytes = kind == Kind::AllReduce ? bytes + slice : std::max(input, output),
          .block_bytes = leaving_blocks(slice + copied, slice + copied),
          .memory_bytes = input + output + 2 * copied};
}

}  // namespace

std::optional<Plan> plan_nvls(const PlanRequest& request, const Cliques& cliques) {
  if (!is_allowed(request, cliques.multicast)) return {};
  const auto [kind, ranks] = std::pair(request.kind, cliques.ranks());
  const bool is_direct = request.in_multicast && request.bytes % Multimem::kAlignment == 0;
  Plan plan{.kernel = is_direct ? direct_nvls_kernel : staged_nvls_kernel,
            .protocol = is_direct ? ProtocolKind::Direct : ProtocolKind::Staged,
            .load = load_of(kind, ranks, static_cast<double>(request.bytes), is_direct)};
  const int slot_bytes = MulticastMesh::slot_bytes_for(cliques.memory.limit.count);
  plan = lay_out_in_clique(plan, kind == Kind::AllReduce ? ranks : 1, request, cliques,
                           kind == Kind::Broadcast ? slot_bytes : slot_bytes / ranks);
  if (!is_direct) plan.enqueue = enqueue_staged;
  return plan;
}

}  // namespace tutti
