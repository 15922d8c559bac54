#include "comm/profiler/kernel_timer.hpp"

#include "algos/timestamp.hpp"
#include "base/thread.hpp"

namespace tutti {
namespace {

constexpr std::chrono::milliseconds kPollInterval{1};

void launch_timestamp(Launcher& launcher, std::uint64_t* nanoseconds) {  // NOLINT(readability-non-const-parameter)
  const TimestampKernel::Arguments arguments{nanoseconds};
  launcher.launch({.kernel = timestamp_kernel, .blocks = 1, .warps = 1, .arguments = &arguments});
}

}  // namespace

KernelTimer::KernelTimer(Device& device, const ProfilerPlugin& plugin)
    : plugin_(plugin),
      times_(device.allocate(kMostPending * 2 * sizeof(std::uint64_t), Place::Host)),
      thread_(start_thread("tutti-profiler", [this] { run(); })) {}

KernelTimer::~KernelTimer() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

std::uint64_t* KernelTimer::times_of(std::uint64_t launch) const {
  return reinterpret_cast<std::uint64_t*>(times_->data()) + launch % kMostPending * 2;
}

bool KernelTimer::begin(Launcher& launcher) {
  if (const std::lock_guard lock(mutex_); timed_ - delivered_ == kMostPending) return false;
  launch_timestamp(launcher, times_of(timed_));
  return true;
}

void KernelTimer::end(Launcher& launcher, std::vector<void*> calls) {
  launch_timestamp(launcher, times_of(timed_) + 1);
  const std::lock_guard lock(mutex_);
  pending_.push_back(std::move(calls));
  ++timed_;
  changed_.notify_one();
}

void KernelTimer::run() {
  std::unique_lock lock(mutex_);
  for (bool is_last = false; !is_last;) {
    changed_.wait(lock, [this] { return is_stopping_ || !pending_.empty(); });
    is_last = changed_.wait_for(lock, kPollInterval, [this] { return is_stopping_; });
    deliver_ended(lock);
  }
}

void KernelTimer::deliver_ended(std::unique_lock<std::mutex>& lock) {
  for (; !pending_.empty() && load_acquire(times_of(delivered_) + 1) != 0; ++delivered_) {
    std::uint64_t* const times = times_of(delivered_);
    const std::vector<void*> calls = std::move(pending_.front());
    pending_.pop_front();
    lock.unlock();
    for (void* const call : calls)
      plugin_.stop_kernel(plugin_.start({.type = kKernelEvent, .parent = call, .kernel = {0, times[0]}}), times[1]);
    times[1] = 0;
    lock.lock();
  }
}

}  // namespace tutti
