// Spreads a fault, or the failure of a host call, to all ranks.
#pragma once
#include <map>
#include <set>

#include "transport/bootstrap/control.hpp"
#include "watchdog/messages.hpp"

namespace tutti {

/// Every rank that learns of the fault tells its neighbours in the tree. In the place of one that has gone, or does not
/// answer promptly, it tells that one's neighbours.
class ErrorBroadcast {
 public:
  /// For how long a rank keeps a failure from its own program while it tells the others.
  static constexpr std::chrono::milliseconds kLongestDelay{200};

  /// `sender` knows already.
  ErrorBroadcast(Control& control, const WatchdogRequest& notice, std::optional<int> sender);

  /// Waits for nobody. Returns true once there is nothing left to do.
  bool advance(Clock::time_point now) noexcept;

 private:
  struct Delivery {
    std::unique_ptr<AsyncRpc> connection;
    Clock::time_point sent_at;
  };

  void tell_neighbours_of(int rank);
  /// Returns whether the delivery is over.
  bool poll_delivery(int rank, Delivery& delivery, Clock::time_point now);

  Control& control_;
  Bytes notice_;
  bool is_of_fault_;
  std::set<int> known_;
  std::deque<int> to_tell_;
  std::map<int, Delivery> deliveries_;
};

}  // namespace tutti
