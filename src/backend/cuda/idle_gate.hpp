// Unpinning host memory waits for every kernel in the context, and holds up every launch meanwhile. A kernel that is
// waiting for a peer may need one of those launches, so unpinning is put off until none of ours is in flight.
#pragma once
#include <functional>
#include <mutex>
#include <vector>

#include "backend/launcher.hpp"

namespace tutti {

/// It must never be destroyed, since a detached thread may be using it.
class IdleGate {
 public:
  void add(Launcher& launcher);
  void remove(Launcher& launcher);

  /// A launcher holds this as it stops being idle.
  [[nodiscard]] std::unique_lock<std::mutex> pass() { return std::unique_lock(mutex_); }

  /// While the result lives, the gate takes the GPU for busy.
  [[nodiscard]] std::shared_ptr<void> hold() const { return holds_; }

  /// Runs `job` while all launchers are idle: now if they are, and otherwise in the background.
  void when_idle(std::function<void()> job) noexcept;

 private:
  /// Returns whether it could. The caller holds the lock.
  bool run_jobs();

  const std::shared_ptr<void> holds_ = std::make_shared<char>();
  std::mutex mutex_;
  std::vector<Launcher*> launchers_;
  std::vector<std::function<void()>> jobs_;
  bool has_thread_ = false;
};

}  // namespace tutti
