#include "comm/profiler/profiler.hpp"

#include "protocols/names.hpp"

namespace tutti {
namespace {

// A plugin that asks for an event gets its parents too.
constexpr int kWantsCollectives = kCollectiveEvent | kKernelEvent;
constexpr int kWantsTransfers = kTransferEvent | kKernelEvent;
constexpr int kWantsGroups = kGroupEvent | kWantsCollectives | kWantsTransfers;
constexpr int kWantsAny = kWantsGroups | kGroupApiEvent | kCollectiveApiEvent | kTransferApiEvent;

/// As NCCL spells them. It has no name for unsigned bytes, and plugins know only its names.
const char* nccl_name_of(Type type) {
  static constexpr std::array kNames{"ncclInt8",    "ncclInt8",     "ncclInt32",      "ncclUint32",
                                     "ncclInt64",   "ncclUint64",   "ncclFloat16",    "ncclFloat32",
                                     "ncclFloat64", "ncclBfloat16", "ncclFloat8e4m3", "ncclFloat8e5m2"};
  return kNames.at(static_cast<std::size_t>(type));
}

/// NCCL's nearest.
const char* nccl_name_of(ProtocolKind protocol) {
  return protocol == ProtocolKind::Packet ? "LL" : uses_packets(protocol) ? "LL128" : "SIMPLE";
}

std::size_t count_of(const Signature& call) { return call.bytes / size_of(call.type); }

}  // namespace

std::unique_ptr<Profiler> Profiler::open(const Settings& settings, const Control& control, int hosts, Device& device) {
  auto profiler = std::make_unique<Profiler>();
  profiler->name_ = settings.communicator_name;
  const char* const name = profiler->name_.empty() ? nullptr : profiler->name_.c_str();
  profiler->plugin_ =
      ProfilerPlugin::open(settings.profiler_plugin, {control.hash(), name, hosts, control.size(), control.rank()});
  if (!profiler->plugin_) return nullptr;
  profiler->timer_.emplace(device, *profiler->plugin_);  // Now, since allocating later could wait for a kernel.
  return profiler;
}

void Profiler::observe(const PlannedSubmission& submission, Launcher& launcher, const std::function<void()>& enqueue) {
  Scope scope{ProfilerPlugin::mask(), launcher.is_capturing(), submission.calls().streams.front()};
  if ((scope.mask & kWantsAny) != 0 && plugin_->has_api_events())
    scope.group_api = plugin_->start({.type = kGroupApiEvent, .group_api = {scope.is_captured, 1}});
  if ((scope.mask & kWantsGroups) != 0) scope.group = plugin_->start({.type = kGroupEvent});
  std::vector<void*> calls;
  for (const PlannedCall& call : submission.collectives()) calls.push_back(start_collective(call, scope));
  for (const PlannedCall& call : submission.transfers()) calls.push_back(start_transfer(call, scope));
  std::erase(calls, nullptr);

  // A graph would go on writing timestamps that nobody reads, even after their memory has gone.
  const bool is_timed =
      (scope.mask & kKernelEvent) != 0 && !calls.empty() && !scope.is_captured && timer_->begin(launcher);
  enqueue();
  for (void* const call : calls) plugin_->stop(call);
  plugin_->stop(scope.group);
  plugin_->stop(scope.group_api);
  if (is_timed) timer_->end(launcher, std::move(calls));
}

void* Profiler::announce(const ProfilerEvent& api_event, const Scope& scope) const {
  if (!plugin_->has_api_events()) return scope.group;
  void* const handle = plugin_->start(api_event);
  plugin_->stop(handle);
  return handle;
}

void* Profiler::start_collective(const PlannedCall& planned, const Scope& scope) {
  const Call& call = planned.work.call;
  const Signature& signature = call.signature;
  const std::uint64_t sequence = sequences_.at(static_cast<std::size_t>(signature.kind))++;
  if ((scope.mask & (kWantsCollectives | kCollectiveApiEvent)) == 0) return nullptr;
  const char* const function = name_of(signature.kind).data();
  const char* const type = nccl_name_of(signature.type);
  void* const parent = announce(
      {.type = kCollectiveApiEvent,
       .parent = scope.group_api,
       .collective_api = {function, count_of(signature), type, signature.peer, scope.stream, scope.is_captured}},
      scope);
  if ((scope.mask & kWantsCollectives) == 0) return nullptr;
  return plugin_->start(
      {.type = kCollectiveEvent,
       .parent = parent,
       .collective = {sequence, function, call.send, call.recv, count_of(signature), signature.peer, type, 1,
                      static_cast<std::uint8_t>(planned.plan.blocks.warps), planned.plan.algorithm->name.data(),
                      nccl_name_of(planned.plan.protocol), scope.group}});
}

void* Profiler::start_transfer(const PlannedCall& planned, const Scope& scope) const {
  if ((scope.mask & (kWantsTransfers | kTransferApiEvent)) == 0) return nullptr;
  const Call& call = planned.work.call;
  const Signature& signature = call.signature;
  const char* const function = name_of(signature.kind).data();
  const char* const type = nccl_name_of(signature.type);
  void* const parent =
      announce({.type = kTransferApiEvent,
                .parent = scope.group_api,
                .transfer_api = {function, count_of(signature), type, scope.stream, scope.is_captured}},
               scope);
  if ((scope.mask & kWantsTransfers) == 0) return nullptr;
  return plugin_->start({.type = kTransferEvent,
                         .parent = parent,
                         .transfer = {function, signature.kind == Kind::Send ? call.send : call.recv, type,
                                      count_of(signature), signature.peer, 1, scope.group}});
}

}  // namespace tutti
