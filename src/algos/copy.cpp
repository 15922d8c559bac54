#include "algos/copy.hpp"

#include "algos/pairs/transfer_launch.hpp"

namespace tutti {
namespace {

constexpr std::int64_t kBytesPerBlock = 64 << 10;

Blocks blocks_for(std::int64_t bytes, Blocks limit) {
  return limit.capped(static_cast<int>(std::clamp<std::int64_t>(bytes / kBytesPerBlock, 1, limit.count)));
}

void launch_copy(const Call& call, Blocks blocks, Launcher& launcher) {
  if (call.send != call.recv || call.signature.op == Op::PreMulSum) blocks.launch(launcher, copy_kernel, &call);
}

void enqueue(std::span<const PlannedCall> calls, Connections& /*connections*/, Launcher& launcher) {
  launch_copy(calls[0].work.call, calls[0].plan.blocks, launcher);
}

void check_pairing(std::span<const PlannedCall> calls, Connections& /*connections*/) {
  copies_to_self(calls_of(calls), 0);
}

void enqueue_transfers(std::span<const PlannedCall> calls, Connections& connections, Launcher& launcher) {
  for (const Call& copy : copies_to_self(calls_of(calls), 0))
    launch_copy(copy, blocks_for(copy.bytes(), connections.resources.plan.limit), launcher);
}

}  // namespace

std::optional<Plan> plan_copy(const PlanRequest& request, const Cliques& cliques) {
  if (cliques.ranks() > 1 || request.kind == Kind::OneSided) return {};
  const Blocks blocks = blocks_for(request.bytes, cliques.memory.limit.capped(request.max_blocks));
  const Load load{.blocks = blocks.count, .block_bytes = static_cast<double>(request.bytes)};
  if (is_collective(request.kind)) return Plan{.enqueue = enqueue, .blocks = blocks, .load = load};
  return Plan{.enqueue = enqueue_transfers,
              .enqueue_together = enqueue_transfers,
              .prepare = check_pairing,
              .blocks = blocks,
              .load = load};
}

}  // namespace tutti
