// One communicator's bootstrap root: a state machine with no socket. rendezvous.cpp feeds it.
#pragma once
#include <functional>
#include <map>
#include <set>

#include "transport/bootstrap/event_loop.hpp"
#include "transport/bootstrap/peer_table.hpp"

namespace tutti {

/// The first few ranks to arrive wait here. Each later one is sent to wait at an earlier one, its relay, so the result
/// spreads down a tree and nobody holds a socket for every rank.
class BootstrapRoot {
 public:
  static constexpr std::size_t kFanOut = 16;
  using Send = std::function<void(ConnectionId, const Message&)>;

  /// If nobody has come by `expiry`, the root is over.
  BootstrapRoot(Send send, Clock::time_point expiry) : send_(std::move(send)), deadline_(expiry) {}

  void on_join(ConnectionId connection, const JoinRequest& request, Clock::time_point now);
  /// The relay at which a rank was waiting has left.
  void on_relay_lost(ConnectionId connection, const Member& relay, Clock::time_point now);
  void on_end(ConnectionId connection, Clock::time_point now);
  void on_time(Clock::time_point now);
  /// Tells `error` to all who wait and to all who come later, unless there is a result already.
  void cancel(const Error& error, Clock::time_point now);

  bool has_failed() const { return failure_.has_value(); }
  bool has_seen(int rank) const { return seen_.contains(rank); }
  /// Nobody is left to answer.
  bool is_over() const { return over_; }

 private:
  std::optional<Error> error_in(const JoinRequest& request) const;
  void add_member(ConnectionId connection, const JoinRequest& request);
  void broadcast(const Message& result);
  void shorten_linger(Clock::time_point now);

  Send send_;
  Clock::time_point deadline_;
  std::optional<JoinRequest> first_;
  std::vector<Member> members_;                  // In order of arrival.
  std::map<int, std::size_t> index_of_rank_;     // Into members_.
  std::map<ConnectionId, std::size_t> waiting_;  // The same for those who wait here.
  std::set<int> seen_;                           // Also ranks that were turned away.
  std::size_t requests_ = 0;
  int largest_size_ = 0;
  std::optional<Error> failure_;
  bool over_ = false;
};

}  // namespace tutti
