// The rules of one communicator's rendezvous, apart from any socket.
#pragma once
#include <functional>
#include <map>
#include <set>

#include "transport/bootstrap/roster.hpp"
#include "transport/bootstrap/switchboard.hpp"

namespace tutti {

/// The first few ranks to arrive wait here. Each later one is sent to wait at an earlier one, so the verdict spreads
/// down a tree and nobody holds a socket for every rank.
class Meeting {
 public:
  static constexpr std::size_t kFanOut = 16;
  using Send = std::function<void(LineId, const Message&)>;

  /// If nobody has come by `expiry`, the meeting is over.
  Meeting(Send send, Clock::time_point expiry) : send_(std::move(send)), deadline_(expiry) {}

  void on_application(LineId line, const Application& application, Clock::time_point now);
  /// The member at which a rank was waiting has left.
  void on_orphan(LineId line, const Member& relay, Clock::time_point now);
  void on_end(LineId line, Clock::time_point now);
  void on_time(Clock::time_point now);
  /// Tells `error` to all who wait and to all who come later, unless there is a verdict already.
  void call_off(const Error& error, Clock::time_point now);

  bool has_failed() const { return failure_.has_value(); }
  bool has_seen(int rank) const { return seen_.contains(rank); }
  /// Nobody is left to answer.
  bool is_over() const { return over_; }

 private:
  std::optional<Error> objection_to(const Application& application) const;
  void seat(LineId line, const Application& application);
  void announce(const Message& verdict);
  void shorten_stay(Clock::time_point now);

  Send send_;
  Clock::time_point deadline_;
  std::optional<Application> first_;
  std::vector<Member> members_;            // In order of arrival.
  std::map<int, std::size_t> places_;      // From rank to index in members_.
  std::map<LineId, std::size_t> waiting_;  // The same for those who wait here.
  std::set<int> seen_;                     // Also ranks that were turned away.
  std::size_t applications_ = 0;
  int largest_size_ = 0;
  std::optional<Error> failure_;
  bool over_ = false;
};

}  // namespace tutti
