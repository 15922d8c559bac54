#include "algos/copy_engine/transfers.hpp"

#include <algorithm>
#include <cstdlib>

#include "algos/copy_engine/kernels.hpp"
#include "algos/pairs/transfer_launch.hpp"

namespace tutti {
namespace {

/// A stream's wait holds up every stream that shares its hardware queue, as a running kernel does not.
bool has_few_hardware_queues() {
  constexpr int kByDefault = 8;
  static const bool has_few = [] {
    const char* const queues = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");  // NOLINT(concurrency-mt-unsafe)
    return queues != nullptr && *queues != '\0' && std::strtol(queues, nullptr, 10) < kByDefault;
  }();
  return has_few;
}

/// A wait and a copy for each tile. The rest are two kernels, the last handover and the backlog's mark.
std::int64_t steps_of(std::span<const PlannedCall> transfers) {
  std::int64_t steps = 0;
  for (const PlannedCall& one : transfers)
    steps += 2 * divide_up(one.work.call.bytes(), Fifos::tile_bytes(one.work.call.bytes())) + 4;
  return steps;
}

void enqueue_message(const Call& call, const Resources& resources, Launcher& launcher) {
  const Fifos& fifos = *resources.copy_staging->fifos();
  const bool sends = call.signature.kind == Kind::Send;
  Fifo& fifo = fifos.with(call.signature.peer, sends);
  const MessageArguments arguments{resources.context(), call, &fifo.end(sends), &fifo.end(!sends)};
  Blocks().launch(launcher, before_message_kernel, &arguments);
  fifos.copy(call, launcher);
  Blocks().launch(launcher, after_message_kernel, &arguments);
}

void enqueue_messages(std::span<const PlannedCall> transfers, Connections& connections, Launcher& launcher) {
  StreamBacklog& backlog = connections.resources.copy_staging->backlog();
  const std::int64_t steps = steps_of(transfers);
  const bool is_queued = !launcher.is_capturing();
  if (is_queued && !backlog.has_room_for(steps))
    return TransferLaunch(connections, calls_of(transfers), RingSet::Sends).launch(launcher);
  for (const PlannedCall& one : transfers) enqueue_message(one.work.call, connections.resources, launcher);
  if (is_queued) backlog.add(steps, launcher);
}

}  // namespace

void offer_to_engines(std::span<PlannedCall> transfers, const Connections& connections) {
  static constexpr const Algorithm* kCopyEngine = algorithm_named("copy-engine");
  // Messages that go one way through one FIFO have a fixed order anyway. CUDA would copy a buffer in host memory on the
  // calling thread, which would then wait for the peer.
  const auto suits = [&](const PlannedCall& one) {
    const Call& call = one.work.call;
    const Signature& first = transfers[0].work.call.signature;
    return connections.rings.takes_fifo(call.signature) && call.signature.peer == first.peer &&
           call.signature.kind == first.kind &&
           connections.resources.device.is_gpu_memory(first.kind == Kind::Send ? call.send : call.recv);
  };
  if (!std::ranges::all_of(transfers, suits) || steps_of(transfers) > StreamBacklog::kMostSteps ||
      has_few_hardware_queues())
    return;
  for (PlannedCall& one : transfers)
    one.plan = {.enqueue = enqueue_messages,
                .enqueue_together = enqueue_messages,
                .uses_copy_engines = true,
                .algorithm = kCopyEngine,
                .microseconds = one.plan.microseconds};
}

}  // namespace tutti
