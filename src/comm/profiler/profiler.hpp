// Shows a rank's calls to an NCCL profiler plugin. docs/tracing.md lists the events.
#pragma once
#include <array>

#include "comm/planned_submission.hpp"
#include "comm/profiler/kernel_timer.hpp"
#include "watchdog/flight_recorder.hpp"

namespace tutti {

/// One thread at a time may use it.
class Profiler {
 public:
  /// Null if there is no plugin.
  static std::unique_ptr<Profiler> open(const Settings& settings, const Control& control, int hosts, Device& device);

  /// Calls `enqueue`, which launches `submission`, with the events round it. It comes between the launcher's begin()
  /// and end().
  void observe(const PlannedSubmission& submission, Launcher& launcher, const std::function<void()>& enqueue);

 private:
  struct Scope {
    int mask;
    bool is_captured;
    void* stream;
    void* group_api = nullptr;
    void* group = nullptr;
  };
  void* start_collective(const PlannedCall& planned, const Scope& scope);
  void* start_transfer(const PlannedCall& planned, const Scope& scope) const;
  /// Starts and stops the event of the program's own call. Returns the parent for the event of its work.
  void* announce(const ProfilerEvent& api_event, const Scope& scope) const;

  std::string name_;
  std::unique_ptr<ProfilerPlugin> plugin_;
  std::optional<KernelTimer> timer_;
  CallCounts sequences_{};
};

}  // namespace tutti
