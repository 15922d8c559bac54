// Turns dead peers, mismatched calls and stalls into errors that name the rank and the cause.
#pragma once
#include <functional>
#include <memory>
#include <string>
#include <tutti/watch.hpp>

#include "protocols/call_log.hpp"
#include "transport/bootstrap/control.hpp"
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
    std::uint64_t* awaited;              ///< Watch::awaited.
    std::function<void()> stop_kernels;  ///< Called once, after the fault is raised.
    /// Optional: whether the network may yet deliver something that a rank sent before it left. Must not block.
    std::function<bool(int rank)> in_flight;
  };

  Watchdog(Subject subject, Control& control, const Settings& settings, Fault& fault);
  /// Needs no peer. It gives them a moment, at most 0.3 s, to compare the last calls and to hear of a fault.
  ~Watchdog();

  /// Call before raising the fault for an abort or a revoke. The user asked for those, so they are not printed, and
  /// a peer hears of them only when it waits for this rank.
  void expect_stop();
  /// The program has destroyed or aborted the communicator, though its memory may have to stay for a while yet.
  void leave();

  /// Whether any host call of this rank is under way.
  bool has_host_calls() const;

  /// Fails a host call that this rank will not make, on all ranks. Returns once they have heard, or after a moment.
  void call_off(HostCallId id, const Error& error);
  /// Watches over a host call while it lives, even if the communicator has a fault or has been revoked.
  class Attending;

 private:
  class State;
  std::unique_ptr<State> state_;
};

class Watchdog::Attending {
 public:
  Attending(Watchdog& watchdog, HostCall call);
  Attending(const Attending&) = delete;
  Attending& operator=(const Attending&) = delete;
  ~Attending();

  void leave_rendezvous() const;
  /// For an error from the child communicator, whose ranks have other numbers. Returns the cause in this communicator's
  /// numbers, if one is found within a second, and sees to it that the other ranks of the call fail too.
  Error explain(const Error& error) const;

 private:
  State& state_;
  HostCallId id_;
};

}  // namespace tutti
