// Finds dead peers for kernels whose waits the watchdog cannot see: those that use NCCL's device API. While there may
// be any, each rank watches the next, which says farewell when it has none left. To go without that is to die.
#pragma once
#include "watchdog/peer_monitor.hpp"

namespace tutti {

class DepartureMonitor {
 public:
  DepartureMonitor(Control& control, PeerMonitor& peers)
      : control_(control), peers_(peers), next_((control.rank() + 1) % control.size()) {}

  /// All ranks call it equally often.
  void begin() { ++begun_; }

  /// Returns what to give to send_farewell(), unless that has been said. The watch goes on, for the other ranks' sake.
  std::optional<Farewell> end() {
    return std::exchange(ended_, begun_) != begun_ ? std::optional(Farewell{begun_}) : std::nullopt;
  }

  /// Waits a moment for it to arrive, since the process may be about to exit. It uses no state of this class.
  void send_farewell(Farewell farewell) const;
  void on_farewell(Farewell farewell) { ended_by_next_ = std::max(ended_by_next_, farewell.begun); }

  /// Throws if the next rank has died.
  void poll(Clock::time_point now);

 private:
  Control& control_;
  PeerMonitor& peers_;
  const int next_;
  std::uint64_t begun_ = 0;
  std::uint64_t ended_ = 0;
  std::uint64_t ended_by_next_ = 0;
  std::optional<Clock::time_point> gone_since_;
};

}  // namespace tutti
