// Explains a wait that has gone on too long.
#pragma once
#include "watchdog/wait_monitor.hpp"

namespace tutti {

/// TUTTI_STALL_SECONDS and TUTTI_TIMEOUT_SECONDS.
struct WaitLimits {
  static constexpr std::string_view kTimeoutSetting = "TUTTI_TIMEOUT_SECONDS";

  explicit WaitLimits(const Settings& settings);

  /// Sets how near to each limit a wait is.
  void update_status(Clock::duration waited, WaitStatus& wait_status) const;
  bool has_timed_out(Clock::duration waited) const { return timeout && waited >= *timeout; }
  std::string warning(const std::string& diagnosis) const;
  Error error(const std::string& diagnosis) const;

  Clock::duration stall;
  std::optional<Clock::duration> timeout;
  std::string_view timeout_setting = kTimeoutSetting;
};

/// "rank 1 (node1, pid 7) and ranks 4-5". `ranks` is sorted, and not empty.
std::string describe_missing(const Control& control, const std::vector<int>& ranks);

/// Of the ranks that are stalled together, only the lowest asks all the others and reports. The rest find that out from
/// their neighbour, which keeps the log to one line and the traffic linear.
class StallDetector {
 public:
  StallDetector(const Settings& settings, const Control& control, const FlightRecorder& recorder,
                const WaitMonitor& waits, PeerMonitor& peers);

  /// Returns the warning once it is due. Throws at TUTTI_TIMEOUT_SECONDS.
  std::optional<std::string> poll(Clock::time_point now);
  void on_status(int rank, const Status& status, Clock::time_point now);
  WaitStatus wait_status() const { return wait_status_; }

 private:
  struct Reply {
    std::optional<NumberedCall> last_call;
    std::uint64_t collectives_made;
  };
  struct StatusRound {
    bool for_timeout;
    Clock::time_point progress_at;
    bool asked_all = false;
    std::map<int, Reply> replies;
  };

  bool is_complete(Clock::time_point now);
  std::vector<int> missing_ranks(Clock::time_point now) const;
  std::string last_calls(Clock::time_point now) const;
  std::string report(Clock::duration waited, Clock::time_point now) const;

  const WaitLimits limits_;
  const Control& control_;
  const FlightRecorder& recorder_;
  const WaitMonitor& waits_;
  PeerMonitor& peers_;

  std::optional<Clock::time_point> wait_began_;
  WaitStatus wait_status_;
  std::optional<StatusRound> status_round_;
  Clock::time_point next_status_round_;
};

}  // namespace tutti
