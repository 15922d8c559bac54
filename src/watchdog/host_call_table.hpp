// A rank's host calls: those that wait now, and those that have failed.
#pragma once
#include <list>

#include "watchdog/error_broadcast.hpp"
#include "watchdog/host_call_monitor.hpp"

namespace tutti {

/// A host call may fail without harm to its communicator, and may be made on one that has a fault, as a shrink is. So
/// its failure is spread and kept apart from the communicator's. A rank that makes the call later finds it there.
class HostCallTable {
 public:
  /// `fault` is the communicator's.
  HostCallTable(const Settings& settings, Control& control, PeerMonitor& peers, const Fault& fault)
      : settings_(settings), control_(control), peers_(peers), fault_(fault) {}

  void begin(HostCall call);
  void end(HostCallId id);
  /// It must have begun, and not ended.
  HostCallMonitor& find(HostCallId id);
  /// Ends the waits of all, on this rank alone.
  void stop(const Error& reason);

  /// Records the failure, unless the call has one already, and starts to tell the other ranks. `sender` knows already.
  void fail(const HostCallFailure& failure, std::optional<int> sender = {});
  std::optional<Error> failure_of(HostCallId id) const;
  /// Whether the failure is still held back, so that peers hear of it before this rank can exit.
  bool is_broadcasting(HostCallId id) const;

  /// Returns any stall warnings. Throws the failure of a call that watches the communicator's own fault.
  std::vector<std::string> poll(Clock::time_point now);
  void on_status(int rank, const Status& status, Clock::time_point now);
  HostCallStatus status_of(HostCallId id) const;
  std::vector<HostCallId> waiting() const;

  bool is_idle() const { return calls_.empty() && broadcasts_.empty(); }
  bool is_broadcasting() const { return !broadcasts_.empty(); }

 private:
  struct Waiting {
    HostCallMonitor monitor;
    bool ends_with_communicator;
  };
  struct PendingBroadcast {
    HostCallId call;
    ErrorBroadcast broadcast;
    Clock::time_point began = Clock::now();
  };

  const Settings settings_;
  Control& control_;
  PeerMonitor& peers_;
  const Fault& fault_;
  std::list<Waiting> calls_;
  std::map<std::uint64_t, std::uint64_t> latest_;  // The number of the last call made in each series.
  std::deque<HostCallFailure> failures_;
  std::list<PendingBroadcast> broadcasts_;
};

}  // namespace tutti
