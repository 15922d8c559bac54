// Queries to other ranks' watchdogs, and the failure detector: which peers have died, left or gone silent.
#pragma once
#include <map>

#include "transport/bootstrap/control.hpp"
#include "watchdog/messages.hpp"

namespace tutti {

/// Nothing here waits. A peer has at most one query to answer, so one that is stopped never has its buffers filled.
///
/// Connections to the overlay's neighbours are kept, and other peers are asked over the overlay, so a healthy job opens
/// no connection once it is warm. Only a connection can show that a peer has gone, so one is opened if no answer comes.
class PeerMonitor {
 public:
  struct Answer {
    int rank;
    Status status;
  };

  explicit PeerMonitor(Control& control) : control_(control) {}

  /// Queues one query, which goes out when the peer's turn comes.
  void queue_query(int rank);
  /// The same, for a peer that may be dead.
  void queue_probe(int rank);
  /// The same, over a connection of its own, and without the usual pause between two queries to one peer.
  void queue_urgent_query(int rank);
  void send_queries(Clock::time_point now, const std::function<Query(int rank)>& query_for);
  std::vector<Answer> collect_answers(Clock::time_point now);
  /// Whether an answer is likely to come soon.
  bool expects_answer(Clock::time_point now) const;

  /// Says how `rank` has left the communicator, if it has.
  std::optional<std::string> departure(int rank, Clock::time_point now) const;
  /// Whether it has only revoked the communicator, and so can still split or shrink it.
  bool has_only_revoked(int rank, Clock::time_point now) const;
  /// For a rank that has departed: whether that is known only from its host's silence.
  bool is_silent(int rank) const {
    return peers_.at(rank).confirmed_disconnect.value_or(DisconnectReason::Closed) != DisconnectReason::Closed;
  }

 private:
  struct Peer {
    Clock::time_point asked_at;
    Clock::duration overlay_timeout{};                              // For the query that is under way,
    Clock::duration next_overlay_timeout = Clock::duration::max();  // and for the one that is queued.
    bool queued = false;
    bool awaits_answer = false;
    RankState state = RankState::Running;
    std::optional<DisconnectReason> last_disconnect;  // Since the last answer.
    std::optional<DisconnectReason> confirmed_disconnect;
    Clock::time_point confirmed_until;
  };

  void queue_with_timeout(int rank, Clock::duration overlay_timeout);
  AsyncRpc& rpc_for(int rank);
  bool try_to_ask(int rank, Clock::time_point now, const std::function<Query(int rank)>& query_for);
  /// Returns whether to keep the connection.
  bool poll_connection(int rank, AsyncRpc& connection, Clock::time_point now, std::vector<Answer>& answers);
  /// Returns whether to go on waiting.
  bool poll_overlay(int rank, AsyncRpc& rpc, Clock::time_point now, std::vector<Answer>& answers);
  void take_answer(int rank, AsyncRpc& rpc, Clock::time_point now, std::vector<Answer>& answers);
  void on_disconnect(int rank, DisconnectReason reason, Clock::time_point now);
  std::size_t recent_queries(Clock::time_point now) const;

  Control& control_;
  std::map<int, Peer> peers_;
  std::map<int, std::unique_ptr<AsyncRpc>> connections_;
  std::map<int, std::unique_ptr<AsyncRpc>> routed_;  // Queries that are under way in the overlay.
  std::deque<int> queue_;
};

}  // namespace tutti
