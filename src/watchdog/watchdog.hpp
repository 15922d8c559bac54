// Turns dead peers and mismatched calls into errors that name the rank and the cause. A stall gets a warning, and is an
// error only under TUTTI_TIMEOUT_SECONDS.
//
// Kernels log each call, and note the peer that a long wait is for. The watchdog's thread polls both, and exchanges a
// Query and a Status (messages.hpp) with a few other ranks' watchdogs. State::poll, in watchdog.cpp, is one such pass:
//
//   FlightRecorder    reads the call log, by a LogReader, into a History of collectives, sends and receives
//   PeerMonitor       sends the queries that the parts below queue, and knows which peers have gone
//   MismatchDetector  compares histories with a peer's: "call #5: rank 0 called ... but rank 1 called ..."
//   WaitMonitor       fails a kernel's wait for a peer that has gone
//   DepartureMonitor  does the same for the program's own kernels, which report no waits
//   WaitMeter         estimates how much of the time the rank waits, for `tutti status`
//   StallDetector     names the ranks that are missing from a wait that lasts too long
//   HostCallTable     finds dead peers and stalls in calls that wait on the CPU, with a HostCallMonitor for each
//
// A part that finds a fault throws. An ErrorBroadcast then tells every rank, and each sets its kernels' abort flag.
#pragma once
#include <functional>
#include <memory>
#include <string>
#include <tutti/watch.hpp>

#include "protocols/call_log.hpp"
#include "transport/bootstrap/control.hpp"
#include "watchdog/activity.hpp"
#include "watchdog/error_polls.hpp"
#include "watchdog/host_call.hpp"

namespace tutti {

/// One for each rank of a communicator, with its own thread. It makes no CUDA call. A rank that is alone
/// has nothing to watch, and gets no thread.
///
/// Whoever raises the fault, the watchdog prints it, tells the other ranks and then stops the kernels.
class Watchdog {
 public:
  struct Subject {
    std::string name;                    ///< Starts each message, such as `communicator "tp"`.
    const LogEntry* log;                 ///< CallLog::kEntries of them.
    std::uint64_t* awaited;              ///< AbortHandle::awaited.
    std::function<void()> stop_kernels;  ///< Called once, after the fault is raised.
    /// Optional: whether the network may yet deliver something that a rank sent before it left. Must not block.
    std::function<bool(int rank)> in_flight;
    /// Optional: kernels are stopped only once the program has had its next chance to see the fault.
    std::shared_ptr<const ErrorPolls> polls;
    /// Optional: sets `awaited` for waits that have no kernel to do it.
    std::function<void()> report_stream_waits{};
  };

  Watchdog(Subject subject, Control& control, const Settings& settings, Fault& fault);
  /// Needs no peer. It gives them a moment, at most 0.3 s, to compare the last calls and to hear of a fault.
  ~Watchdog();

  /// Call before raising the fault for an abort or a revoke. The user asked for those, so they are not printed, and
  /// a peer hears of them only when it waits for this rank.
  void expect_stop();
  /// The program has destroyed or aborted the communicator, though its memory may have to stay for a while yet.
  void leave();

  /// From now on the program's kernels may wait for peers without saying so. All ranks call it equally often.
  void begin_unseen_waits();
  /// They have all ended, so this rank may leave. Unless there is a fault it tells a peer, which takes a moment.
  void end_unseen_waits();

  Activity activity() const;

  /// Whether any host call of this rank is under way.
  bool has_host_calls() const;

  /// Fails a host call that this rank will not make, on all ranks. Returns once they have heard, or after a moment.
  void cancel_host_call(HostCallId id, const Error& error);
  /// Watches over a host call while it lives, even if the communicator has a fault or has been revoked.
  class HostCallScope;

 private:
  class State;
  std::unique_ptr<State> state_;
};

class Watchdog::HostCallScope {
 public:
  HostCallScope(Watchdog& watchdog, HostCall call);
  HostCallScope(const HostCallScope&) = delete;
  HostCallScope& operator=(const HostCallScope&) = delete;
  ~HostCallScope();

  void leave_rendezvous() const;
  /// For an error from the child communicator, whose ranks have other numbers. Returns the cause in this communicator's
  /// numbers, if one is found within a second, and sees to it that the other ranks of the call fail too.
  Error explain(const Error& error) const;

 private:
  State& state_;
  HostCallId id_;
};

}  // namespace tutti
