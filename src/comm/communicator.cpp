#include "comm/communicator.hpp"

#include <sys/stat.h>

#include <cstdlib>
#include <future>

#include "base/thread.hpp"

namespace tutti {
namespace {

constexpr std::chrono::milliseconds kRetireWait{400};

/// Tells `tutti run`, if it started this process, that the program has reached the library. The mark is a folder inside
/// the launcher's own, so nothing is left once the launcher has gone.
void report_to_launcher() {
  if (const char* const mark = std::getenv("TUTTI_RUN_MARK")) mkdir(mark, 0700);
}

void announce_once(const DeviceInfo& device) {
  static std::atomic<bool> announced = false;
  if (log::enabled(LogLevel::Version) && !announced.exchange(true))
    log::write(LogLevel::Version,
               text("Tutti " TUTTI_VERSION " is standing in for NCCL {}.{}.{}, on the {} backend", NCCL_MAJOR,
                    NCCL_MINOR, NCCL_PATCH, device.backend == Backend::Cuda ? "cuda" : "host"));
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
    announce_once(device_->info());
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

void Communicator::join(const ncclUniqueId& id, int rank, int size) {
  const DeviceInfo device = device_ ? device_->info() : DeviceInfo{};
  auto control = std::make_unique<Control>(
      Control::Arrival{id, rank, size, device.backend,
                       to_bytes(RankCard::of(device, settings_, settings_.max_blocks.value_or(0))),
                       early_error_ ? &*early_error_ : nullptr},
      settings_, *fault_);
  if (early_error_) throw Error(*early_error_);
  const std::string name = describe(*control);
  auto engine = std::make_shared<Engine>(std::move(control), device_, settings_, name, fault_);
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

ncclResult_t Communicator::state() const {
  if (in_background_ > 0) return ncclInProgress;
  return fault_->raised() && !revoked_ ? fault_->error().code() : ncclSuccess;
}

void Communicator::end_background(const Error* failure) {
  if (failure != nullptr) fault_->raise(*failure);
  --in_background_;
}

void Communicator::adopt(const std::shared_ptr<Communicator>& child) {
  const std::lock_guard lock(mutex_);
  aborted_.check();
  child_ = child;
}

int Communicator::next_number(const std::string& key) {
  const std::lock_guard lock(mutex_);
  return ++numbers_[key];
}

void Communicator::stop(const Error& reason) {
  const std::lock_guard lock(mutex_);
  if (engine_)
    engine_->stop(reason);
  else
    fault_->raise(reason);
}

void Communicator::revoke() {
  revoked_ = true;
  stop({ncclInvalidUsage, "the communicator has been revoked"});
}

void Communicator::abort() {
  const Error reason(ncclInvalidUsage, "the communicator has been aborted");
  aborted_.raise(reason);
  stop(reason);
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Communicator> child = child_.lock();
  lock.unlock();
  if (child) child->abort();
}

void Communicator::close() {
  std::unique_lock lock(mutex_);
  std::shared_ptr<Engine> engine = std::move(engine_);
  lock.unlock();
  if (!engine) return;
  engine->drain();
  // Semaphores and the like keep the engine's memory, but neither they nor a peer may go on waiting.
  if (engine->primitives_in_use() != nullptr && engine.use_count() > 1)
    engine->stop({ncclInvalidUsage, "the communicator has been destroyed"});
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
