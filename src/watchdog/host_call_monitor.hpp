// Follows one host call while it waits: who has not made it, and who has died.
#pragma once
#include "watchdog/stall_detector.hpp"

namespace tutti {

/// A waiting rank probes the ranks before it, going round, up to the nearest that waits too. So each rank is
/// watched by one other. At a time limit, the lowest of those who have waited that long asks every rank, and reports.
class HostCallMonitor {
 public:
  /// With `needs_running_peers`, a rank that has revoked the communicator will never make the call.
  HostCallMonitor(HostCall call, bool needs_running_peers, const Settings& settings, const Control& control,
                  PeerMonitor& peers);

  const HostCall& call() const { return call_; }
  WaitStatus wait_status() const { return wait_status_; }

  /// The ranks have met, and go on in the child's all-gathers.
  void leave_rendezvous();
  /// The call has failed, and a death would explain that.
  void look_for_deaths();

  /// Returns the stall warning once it is due. Throws for a death, and at the time limit.
  std::optional<std::string> poll(Clock::time_point now);
  void on_answer(int rank, const HostCallStatus& call_status, Clock::time_point now);

 private:
  struct Answer {
    HostCallState state;
    WaitStatus wait_status;
    Clock::time_point at;
  };
  struct StatusRound {
    Clock::time_point began;
    Clock::time_point progress_at;
  };

  int predecessor(int distance) const;
  const Answer* answer_since(int rank, Clock::time_point since) const;
  /// Returns the wait status of the nearest rank that waits too, if that is a lower one.
  WaitStatus watch_predecessors(Clock::time_point now);
  void check_on(int rank, Clock::time_point now) const;
  bool advance_status_round(Clock::time_point now);
  /// Empty if nobody is missing.
  std::optional<std::string> diagnosis(Clock::duration waited) const;
  std::string describe_waiter() const;

  HostCall call_;
  bool needs_running_peers_;
  WaitLimits limits_;
  const Control& control_;
  PeerMonitor& peers_;
  int index_;  // Of this rank, in the call's ranks.

  Clock::time_point really_began_ = Clock::now();
  std::optional<Clock::time_point> began_;  // By the watchdog's clock, which rests while the process is stopped.
  bool is_asking_ = false;
  bool looks_for_deaths_;
  int reach_ = 0;  // This many predecessors are being asked.
  std::map<int, Answer> answers_;
  WaitStatus wait_status_;
  std::optional<StatusRound> status_round_;
  Clock::time_point next_status_round_;
};

}  // namespace tutti
