#include "comm/engine.hpp"

#include <algorithm>

#include "base/immortal.hpp"
#include "base/log.hpp"
#include "protocols/names.hpp"
#include "transport/bootstrap/together.hpp"

namespace tutti {
namespace {

/// A token that each rank holds if it shares its CUDA context with another rank of its communicator. Else null.
std::shared_ptr<void> token_if_context_is_shared(const Resources& resources) {
  struct Token {
    std::shared_ptr<void> shared = std::make_shared<char>();
  };
  const Control& control = resources.control;
  const DeviceInfo& own = resources.device.info();
  for (const int rank : resources.topology.neighbours) {
    const DeviceInfo& theirs = resources.topology.neighbour_devices[resources.topology.neighbour_index(rank)];
    if (own.backend == Backend::Cuda && rank != control.rank() && theirs.uuid == own.uuid &&
        control.identity(rank).pid == control.identity(control.rank()).pid)
      return immortal<Token>().shared;
  }
  return nullptr;
}

}  // namespace

Engine::Engine(std::unique_ptr<Control> control, std::shared_ptr<Device> device, const Settings& settings,
               const std::string& name, std::shared_ptr<Fault> fault, std::shared_ptr<const ErrorPolls> polls)
    : name_(name),
      graph_mixing_(settings.graph_mixing),
      signal_counts_{settings.rma_contexts, settings.rma_signals},
      fault_(std::move(fault)),
      device_(std::move(device)),
      control_(std::move(control)),
      tracer_(*control_, settings, name_),
      resources_(
          together(*control_, [&] { return std::make_unique<Resources>(*control_, device_, settings, *fault_); })),
      windows_(*resources_, [this]() -> Primitives& { return primitives(); }) {
  together(*control_, [&] {
    load_all_kernels(*device_);
    launcher_ = device_->make_launcher(settings);
    planner_ = std::make_unique<Planner>(*resources_, settings, *fault_);
    profiler_ = Profiler::open(settings, *control_, resources_->topology.hosts, *device_);
    if (control_->size() == 1) return;  // The rest is about peers.
    if (resources_->collectives_use_network()) {
      launcher_->count_backlog_in(resources_->workspace->backlog_word());
      resources_->remote->network().stay_alert_while([this] { return launcher_->has_backlog(); });
    }
    in_shared_context_ = token_if_context_is_shared(*resources_);
    control_->all_gather({}, *fault_);
    const Context& context = resources_->context();
    Watchdog::Subject subject{
        .name = name_,
        .log = context.log.entries,
        .awaited = context.watch.awaited,
        .stop_kernels = [this] { resources_->stop_waits(); },
        .in_flight = [this](int rank) { return resources_->remote && resources_->remote->network().may_deliver(rank); },
        .polls = device_->info().backend == Backend::Cuda ? std::move(polls) : nullptr};
    if (const CopyStaging* const staging = resources_->copy_staging.get())
      subject.report_stream_waits = [staging, watch = context.watch] { staging->report_waits(watch); };
    watchdog_ = std::make_unique<Watchdog>(std::move(subject), *control_, settings, *fault_);
    listing_.emplace(*control_, settings, [this, name = settings.communicator_name] {
      return RankReport{.name = name,
                        .device = device_->info().ordinal,
                        .activity = watchdog_->activity(),
                        .network = resources_->remote ? resources_->remote->network().health() : NetworkHealth{}};
    });
  });
  device_comms_.emplace(*resources_, windows_, watchdog_.get(), *fault_);
  log::info("{}: rank {} of {} on {}; {}", name_, control_->rank(), control_->size(), device_->info().model.data(),
            resources_->describe());
}

Engine::~Engine() {
  wait_until_idle(*launcher_);
  listing_.reset();
  device_comms_.reset();
  watchdog_.reset();
  try {
    resources_->workspace->set_usable(false);  // A graph may outlive us.
  } catch (const Error& error) {
    log::info("{}: {}", name_, error.what());  // CUDA is shutting down.
  }
}

Primitives& Engine::primitives() {
  const std::lock_guard lock(making_primitives_);
  fault_->check();
  if (!primitives_) primitives_ = std::make_unique<Primitives>(*resources_, *launcher_, signal_counts_, *fault_);
  return *primitives_;
}

Primitives* Engine::primitives_in_use() const {
  const std::lock_guard lock(making_primitives_);
  return primitives_.get();
}

void Engine::create_device_comm(const DeviceCommRequest& request, void* out) {
  device_comms_->create(*together(*control_, [this] { return &primitives(); }), request, out);
}

void Engine::submit(const Submission& submission) {
  const std::lock_guard lock(launching_);
  fault_->check();
  if (suspended_) fail(ncclInvalidUsage, "the communicator is suspended; call ncclCommResume first");
  const bool has_one_sided = !submission.one_sided.empty();
  const PlannedSubmission planned(*planner_, windows_, submission,
                                  has_one_sided ? connect_one_sided(primitives(), windows_, submission.one_sided)
                                                : std::vector<OneSidedArguments>());
  if (log::enabled(LogLevel::Info)) log_plans(planned);
  const Tracer::Span span(tracer_, planned);
  planned.prepare();
  if (resources_->collectives_use_network()) resources_->remote->network().wake();

  launcher_->begin(submission.streams, needed_by_graphs(planned));
  try {
    if (profiler_)
      profiler_->observe(planned, *launcher_, [&] { enqueue(planned); });
    else
      enqueue(planned);
  } catch (...) {
    launcher_->end();
    throw;
  }
  launcher_->end();

  // On the host the kernels have run by now, so the call itself can say that they were cut short.
  if (device_->info().backend != Backend::Host) return;
  if (has_one_sided || load_relaxed(resources_->context().failures) != 0) fault_->check();
}

void Engine::enqueue(const PlannedSubmission& planned) {
  planned.enqueue({control_->rank(), control_->size()}, may_use_more_streams(), *launcher_);
}

int Engine::most_blocks_on_gpu() const {
  if (control_->size() == 1) return 0;  // A single rank waits for nobody.
  const auto sharers =
      std::ranges::count(resources_->topology.neighbour_devices, device_->info().uuid, &DeviceInfo::uuid);
  return static_cast<int>(sharers) * resources_->plan.limit.count;
}

/// A context has few hardware queues. If its ranks' streams had to share one, they would wait behind each other for
/// ever.
bool Engine::may_use_more_streams() const {
  constexpr int kMostRanksInSharedContexts = 4;
  return !in_shared_context_ || in_shared_context_.use_count() - 1 <= kMostRanksInSharedContexts;
}

/// Without events in a graph, nothing tells when its replays have ended. So it keeps all the memory that they touch.
/// So does one whose copies would go on after the communicator's end.
std::shared_ptr<void> Engine::needed_by_graphs(const PlannedSubmission& planned) {
  const auto copies = [](const PlannedCall& one) { return one.plan.uses_copy_engines; };
  if (!graph_mixing_ || std::ranges::any_of(planned.collectives(), copies) ||
      std::ranges::any_of(planned.transfers(), copies))
    return shared_from_this();
  return resources_->workspace;
}

void Engine::log_plans(const PlannedSubmission& planned) {
  for (const PlannedCall& one : planned.collectives()) {
    const Signature& call = one.work.call.signature;
    const std::string_view algorithm = one.plan.algorithm->name;
    if (logged_plans_.emplace(call.kind, algorithm).second)
      log::info("{}: {} uses {} on {} blocks", name_, describe(call), algorithm, one.plan.blocks.count);
  }
}

void Engine::drain() const {
  wait_until_idle(*launcher_, fault_.get());
  // The caller may go on to free its buffers, so kernels cannot be left waiting for its next poll.
  if (fault_->raised()) resources_->stop_waits();
}

void Engine::await_delivery() const {
  if (resources_->remote) resources_->remote->network().await_delivery();
}

void Engine::stop(const Error& reason) {
  if (watchdog_) watchdog_->expect_stop();
  fault_->raise(reason);
  resources_->stop_waits();
  if (resources_->remote) resources_->remote->network().shut_down();
}

void Engine::suspend(const Fault& fault) {
  const std::lock_guard lock(launching_);
  if (suspended_) fail(ncclInvalidUsage, "the communicator is suspended already");
  wait_until_idle(*launcher_, &fault);
  together(*control_, [&] {
    resources_->workspace->set_usable(false);
    control_->all_gather({}, fault);
    resources_->memory.release(resources_->plan.shared.lasting);
  });
  suspended_ = true;
}

void Engine::resume(const Fault& fault) {
  const std::lock_guard lock(launching_);
  if (!suspended_) fail(ncclInvalidUsage, "the communicator is not suspended");
  together(*control_, [&] { resources_->memory.restore(fault); });
  resources_->workspace->set_usable(!fault_->raised());
  suspended_ = false;
}

Engine::GpuBytes Engine::gpu_bytes() const {
  const Primitives* const primitives = primitives_in_use();
  const std::size_t one_sided = (primitives != nullptr ? primitives->gpu_bytes() : 0) +
                                windows_.directory().gpu_bytes() + device_comms_->gpu_bytes();
  const Memory& workspace = resources_->workspace->local();
  const std::size_t inboxes = (resources_->remote ? resources_->remote->gpu_bytes() : 0) +
                              (resources_->multicast ? resources_->multicast->gpu_bytes() : 0);
  return {resources_->memory.gpu_bytes(), one_sided + inboxes + workspace.gpu_bytes()};
}

}  // namespace tutti
