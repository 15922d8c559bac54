// Follows whom this rank's kernels are waiting for, and fails a wait for a peer that has gone.
#pragma once
#include "watchdog/peer_monitor.hpp"

namespace tutti {

class WaitMonitor {
 public:
  using InFlight = std::function<bool(int rank)>;

  /// `awaited` is AbortHandle::awaited. `in_flight` may be empty.
  WaitMonitor(std::uint64_t* awaited, InFlight in_flight, const Control& control, const FlightRecorder& recorder,
              PeerMonitor& peers);

  /// Throws if an awaited peer has gone, or a kernel has found that a peer disagrees with it.
  void poll(Clock::time_point now);

  /// When the present wait began. Empty if no kernel has waited lately.
  std::optional<Clock::time_point> since() const { return since_; }
  /// Whether the last poll caught a kernel waiting.
  bool is_fresh() const { return is_fresh_; }
  /// Whether one has waited since the last poll.
  bool has_new_report() const;
  std::vector<int> awaited_ranks() const;
  /// "rank 0 (node1, pid 7) in call #5, AllReduce(...)".
  std::string describe_waiter() const;

 private:
  struct Wait {
    Clock::time_point seen_at;
    Clock::time_point gone_since;
    int reports_since_gone = 0;
  };

  void on_report(int rank, Clock::time_point now);

  std::uint64_t* awaited_;
  InFlight in_flight_;
  const Control& control_;
  const FlightRecorder& recorder_;
  PeerMonitor& peers_;
  std::map<int, Wait> waits_;
  std::uint64_t calls_seen_ = 0;
  std::optional<Clock::time_point> since_;
  bool is_fresh_ = false;
};

}  // namespace tutti
