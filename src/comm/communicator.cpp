#include "comm/communicator.hpp"

#include <sys/stat.h>

#include <cstdlib>
#include <future>
#include <numeric>

#include "base/thread.hpp"
#include "plan/tuner.hpp"

namespace tutti {
namespace {

constexpr std::chrono::milliseconds kRetireWait{400};

/// Tells `tutti run`, if it started this process, that the program has reached the library. The mark is a folder inside
/// the launcher's own, so nothing is left once the launcher has gone.
void report_to_launcher() {
  if (const char* const mark = std::getenv("TUTTI_RUN_MARK")) mkdir(mark, 0700);
}

void announce_once(const DeviceInfo& device, const Settings& settings) {
  static std::atomic<bool> announced = false;
  if (log::enabled(LogLevel::Version) && !announced.exchange(true))
    log::write(LogLevel::Version, text("Tutti " TUTTI_VERSION " is standing in for NCCL {}, on the {} backend",
                                       describe_version(settings.nccl_version), name_of(device.backend)));
}

}  // namespace

void retire(std::shared_ptr<void> owner, std::shared_ptr<Launcher> launcher) {
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> finished = done->get_future();
  std::thread thread =
      start_thread("tutti-release", [owner = std::move(owner), launcher = std::move(launcher), done]() mutable {
        wait_until_idle(*launcher);
        owner.reset();
        launcher.reset();
        done->set_value();
      });
  if (finished.wait_for(kRetireWait) == std::future_status::ready)
    thread.join();
  else
    thread.detach();
}

Communicator::Communicator(Config config, std::optional<int> ordinal) : config_(std::move(config)) {
  report_to_launcher();
  try {
    environment_ = Settings::load();
    settings_ = configured(environment_, config_);
    log::configure(settings_);
    check_algorithm_name(settings_.algorithm);
    config_.blocking = settings_.blocking.value_or(config_.blocking);
    device_ = Device::open(settings_.backend, ordinal);
    announce_once(device_->info(), settings_);
  } catch (...) {
    early_error_ = current_error();
  }
}

Communicator::Communicator(const Communicator& parent, Config config)
    : environment_(parent.environment_),
      settings_(configured(environment_, config)),
      config_(std::move(config)),
      device_(parent.device_) {
  config_.blocking = settings_.blocking.value_or(config_.blocking);
}

std::unique_ptr<Control> Communicator::bootstrap(const InitArguments& arguments, double extra_seconds) {
  Settings settings = settings_;
  settings.init_seconds += extra_seconds;
  const DeviceInfo device = device_ ? device_->info() : DeviceInfo{};
  auto control = std::make_unique<Control>(
      Control::JoinArgs{arguments.id, arguments.rank, arguments.size, device.backend,
                        to_bytes(RankInfo::of(device, settings_)), early_error_ ? &*early_error_ : nullptr},
      settings, *fault_);
  if (early_error_) throw Error(*early_error_);
  return control;
}

void Communicator::set_up(std::unique_ptr<Control> control) {
  const std::string name = describe(*control);
  auto engine = std::make_shared<Engine>(std::move(control), device_, settings_, name, fault_, polls_);
  const std::lock_guard lock(mutex_);
  fault_->check();
  engine_ = std::move(engine);
}

std::string Communicator::describe(const Control& control) const {
  return config_.name.empty() ? text("communicator {:08x}", control.hash() >> 32)
                              : "communicator " + quote(config_.name);
}

std::shared_ptr<Engine> Communicator::engine() const {
  const std::lock_guard lock(mutex_);
  if (engine_) return engine_;
  fault_->check();
  fail(ncclInvalidArgument,
       "comm is still being initialised; poll ncclCommGetAsyncError until it is not ncclInProgress");
}

std::shared_ptr<Engine> Communicator::engine_if_any() const {
  const std::lock_guard lock(mutex_);
  return engine_;
}

ncclResult_t Communicator::state() const {
  if (in_background_ > 0) return ncclInProgress;
  if (failure_stands_) return last_failure_.load()->error().code();
  return fault_->raised() && !stopped_ ? fault_->error().code() : ncclSuccess;
}

const Fault& Communicator::fault() const {
  // While the next operation runs, another thread may yet ask for the text of the state that it read before.
  const bool is_wanted = failure_stands_ || (in_background_ > 0 && !takes_calls_meanwhile_ && !fault_->raised());
  const Fault* const failure = last_failure_;
  return is_wanted && failure != nullptr ? *failure : *fault_;
}

void Communicator::begin_background() {
  ++in_background_;
  failure_stands_ = false;
}

void Communicator::end_background(const Error* failure) {
  const std::lock_guard lock(mutex_);
  if (failure != nullptr && !engine_) {
    fault_->raise(*failure);
  } else if (failure != nullptr && !children_stopped_) {
    failures_.emplace_front().raise(*failure);
    last_failure_ = &failures_.front();
    failure_stands_ = true;
  }
  --in_background_;
}

void Communicator::unless_aborted(const std::function<void()>& step) {
  const std::lock_guard lock(mutex_);
  aborted_.check();
  step();
}

void Communicator::adopt(const std::shared_ptr<Communicator>& child) {
  const std::lock_guard lock(mutex_);
  aborted_.check();
  std::erase_if(children_, std::mem_fn(&std::weak_ptr<Communicator>::expired));
  children_.push_back(child);
  children_stopped_ = false;
}

int Communicator::next_number(const std::string& key) {
  const std::lock_guard lock(mutex_);
  return ++numbers_[key];
}

void Communicator::collectively(std::string_view name, const std::function<void()>& steps) {
  collectively(name, *fault_, steps);
}

void Communicator::collectively(std::string_view name, Fault& fault, const std::function<void()>& steps) const {
  const std::shared_ptr<Engine> held = engine();
  if (held->watchdog() == nullptr) return steps();
  std::vector<int> ranks(held->control().size());
  std::iota(ranks.begin(), ranks.end(), 0);
  const Watchdog::HostCallScope scope(*held->watchdog(),
                                      {name, {.number = held->control().next_round()}, std::move(ranks), &fault});
  steps();
}

void Communicator::suspend() { change_memory("ncclCommSuspend", &Engine::suspend); }
void Communicator::resume() { change_memory("ncclCommResume", &Engine::resume); }

void Communicator::change_memory(std::string_view name, void (Engine::*change)(const Fault&)) {
  Fault after_stop;
  Fault& fault = stopped_ && !aborted_.raised() ? after_stop : *fault_;
  try {
    collectively(name, fault, [&] { (*engine().*change)(fault); });
  } catch (const Error& error) {
    if (error.code() != ncclInvalidUsage) fault_->raise(error);  // Kernels could no longer reach their peers' memory.
    throw;
  }
}

std::optional<ncclUniqueId> Communicator::exchange_grow_id(const std::optional<ncclUniqueId>& id) {
  const std::lock_guard lock(mutex_);
  return std::exchange(grow_id_, id);
}

void Communicator::stop(const Error& reason) {
  const std::lock_guard lock(mutex_);
  if (engine_)
    engine_->stop(reason);
  else
    fault_->raise(reason);
}

void Communicator::stop_children(const Error& reason) {
  const std::lock_guard lock(mutex_);
  children_stopped_ = true;
  for (const std::weak_ptr<Communicator>& each : children_) {
    const std::shared_ptr<Communicator> child = each.lock();
    if (!child) continue;
    const std::lock_guard child_lock(child->mutex_);
    if (!child->engine_) child->fault_->raise(reason);
  }
}

void Communicator::interrupt() {
  const std::shared_ptr<Engine> held = engine();
  // Nothing shows whether the program's own kernels wait on primitives, or whether a graph without events is running.
  const bool is_at_rest = held->launcher()->idle() && held->primitives_in_use() == nullptr && settings_.graph_mixing &&
                          (held->watchdog() == nullptr || !held->watchdog()->has_host_calls());
  if (is_at_rest && !fault_->raised()) return;
  stopped_ = true;
  stop({ncclInvalidUsage, "the communicator has been revoked by a shrink with NCCL_SHRINK_ABORT"});
}

void Communicator::revoke() {
  const Error reason(ncclInvalidUsage, "the communicator has been revoked");
  revoked_ = stopped_ = true;
  stop_children(reason);
  stop(reason);
}

void Communicator::abort() {
  const Error reason(ncclInvalidUsage, "the communicator has been aborted");
  // Frameworks also abort to tear down, once all is done.
  if (const std::shared_ptr<Engine> held = engine_if_any(); held && held->watchdog() != nullptr)
    held->watchdog()->end_unseen_waits();
  aborted_.raise(reason);
  stop_children(reason);
  stop(reason);
}

void Communicator::drain() const {
  if (const std::shared_ptr<Engine> held = engine_if_any()) held->drain();
}

void Communicator::quiesce() const {
  if (const std::shared_ptr<Engine> held = engine_if_any()) wait_until_idle(*held->launcher());
}

void Communicator::close() {
  std::unique_lock lock(mutex_);
  std::shared_ptr<Engine> engine = std::move(engine_);
  lock.unlock();
  if (!engine) return;
  engine->drain();
  engine->device_comms().close();
  if (Primitives* const primitives = engine->primitives_in_use()) primitives->settle();
  engine->await_delivery();
  // Semaphores, graphs of copies and the like keep the engine's memory, but neither they nor a peer may go on waiting.
  if ((engine->primitives_in_use() != nullptr || engine->has_copy_engines()) && engine.use_count() > 1)
    engine->stop({ncclInvalidUsage, "the communicator has been destroyed"});
  engine->control().leave();
  if (Watchdog* const watchdog = engine->watchdog()) watchdog->leave();
  std::shared_ptr<Launcher> launcher = engine->launcher();
  retire(std::move(engine), std::move(launcher));
}

ncclRedOp_t Communicator::add_reduction(const PreMulSum& reduction) {
  // Numbered across communicators and never reused, so that a foreign or destroyed one is recognised.
  static std::atomic<unsigned> made = 0;
  const int op = ncclNumOps + static_cast<int>(made++ % (ncclMaxRedOp - ncclNumOps));
  const std::lock_guard lock(mutex_);
  reductions_[op] = reduction;
  return static_cast<ncclRedOp_t>(op);
}

PreMulSum Communicator::reduction(ncclRedOp_t op) const {
  const std::lock_guard lock(mutex_);
  const auto found = reductions_.find(op);
  if (found == reductions_.end())
    fail(ncclInvalidArgument, "op {} is neither built in nor a live PreMulSum of this communicator",
         static_cast<int>(op));
  return found->second;
}

void Communicator::remove_reduction(ncclRedOp_t op) {
  if (op >= 0 && op < ncclNumOps)
    fail(ncclInvalidArgument, "op {} is built in, and cannot be destroyed", static_cast<int>(op));
  reduction(op);
  const std::lock_guard lock(mutex_);
  reductions_.erase(op);
}

}  // namespace tutti
