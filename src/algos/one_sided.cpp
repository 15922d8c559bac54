#include "algos/one_sided.hpp"

#include "algos/plan.hpp"

namespace tutti {
namespace {

constexpr std::int64_t kBytesPerBlock = 128 << 10;

/// Blocks do not wait for each other, so after a put by several the signal has a launch of its own.
void enqueue(std::span<const PlannedCall> calls, Connections& /*connections*/, Launcher& launcher) {
  const Blocks blocks = calls[0].plan.blocks;
  OneSidedArguments put = *calls[0].one_sided;
  if (blocks.count == 1) return blocks.launch(launcher, one_sided_kernel, &put);
  OneSidedArguments signal = put;
  put.signals = false;
  signal.bytes = 0;
  blocks.launch(launcher, one_sided_kernel, &put);
  Blocks{1, 1, blocks.overlapping}.launch(launcher, one_sided_kernel, &signal);
}

}  // namespace

/// One thread hands a put to a host thread, unless the target is mapped here.
std::optional<Plan> plan_one_sided(const PlanRequest& request, const Cliques& cliques) {
  if (request.kind != Kind::OneSided) return {};
  const Blocks limit = cliques.memory.limit;
  const auto bytes = static_cast<double>(request.bytes);
  if (!request.in_windows)
    return Plan{
        .enqueue = enqueue, .blocks = {1, 1, limit.overlapping}, .load = {.network_hops = 1, .network_bytes = bytes}};
  const auto wanted =
      static_cast<int>(std::clamp<std::int64_t>(divide_up(request.bytes, kBytesPerBlock), 1, limit.count));
  return Plan{.enqueue = enqueue,
              .blocks = limit.capped(wanted),
              .load = {.semaphore_hops = 1, .blocks = wanted, .link_bytes = bytes, .block_bytes = bytes}};
}

}  // namespace tutti
