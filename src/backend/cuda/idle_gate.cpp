#include "backend/cuda/idle_gate.hpp"

#include <algorithm>

#include "base/thread.hpp"

namespace tutti {

void IdleGate::add(Launcher& launcher) {
  const std::lock_guard lock(mutex_);
  launchers_.push_back(&launcher);
}

void IdleGate::remove(Launcher& launcher) {
  const std::lock_guard lock(mutex_);
  std::erase(launchers_, &launcher);
}

bool IdleGate::run_jobs() {
  if (holds_.use_count() > 1 || !std::ranges::all_of(launchers_, &Launcher::idle)) return false;
  for (const auto& job : jobs_) job();
  jobs_.clear();
  return true;
}

void IdleGate::when_idle(std::function<void()> job) noexcept {
  const auto keep_trying = [this] {
    for (bool trying = true; trying;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(holds_.use_count() > 1 ? 100 : 2));
      const std::lock_guard lock(mutex_);
      trying = has_thread_ = !run_jobs();
    }
  };
  try {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(std::move(job));
    if (run_jobs() || has_thread_) return;
    start_thread("tutti-release", keep_trying).detach();
    has_thread_ = true;
  } catch (const std::exception&) {
    return;  // With no thread to be had, the job waits for the next call.
  }
}

}  // namespace tutti
