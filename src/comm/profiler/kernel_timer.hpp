// Gives a profiler plugin its kernel events, with the times at which the device began and ended each launch.
#pragma once
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "backend/device.hpp"
#include "comm/profiler/plugin.hpp"

namespace tutti {

/// A timestamp kernel runs before and after the launch, and a thread polls what they write.
class KernelTimer {
 public:
  /// A launch is not timed while this many are still queued.
  static constexpr std::size_t kMostPending = 4096;

  KernelTimer(Device& device, const ProfilerPlugin& plugin);
  KernelTimer(const KernelTimer&) = delete;
  KernelTimer& operator=(const KernelTimer&) = delete;
  /// The launches must have ended. Their events are delivered first.
  ~KernelTimer();

  /// One thread at a time calls these round a launch, and end() only if begin() returned true.
  bool begin(Launcher& launcher);
  /// `calls` are the plugin's handles for the launch's collectives, sends and receives. Each gets a kernel event.
  void end(Launcher& launcher, std::vector<void*> calls);

 private:
  std::uint64_t* times_of(std::uint64_t launch) const;
  void run();
  void deliver_ended(std::unique_lock<std::mutex>& lock);

  const ProfilerPlugin& plugin_;
  std::unique_ptr<Memory> times_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::vector<void*>> pending_;
  std::uint64_t delivered_ = 0;
  std::uint64_t timed_ = 0;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace tutti
