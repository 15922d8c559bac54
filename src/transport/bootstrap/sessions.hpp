// Conversations between ranks that outlive their TCP connections.
#pragma once
#include <deque>
#include <map>
#include <mutex>

#include "transport/bootstrap/event_loop.hpp"

namespace tutti {

/// An EventLoop whose TCP connections to other ranks heal. Each message of a session is numbered, and kept until one in
/// the other direction acknowledges it. When the connection breaks, the *dialer* makes another, both ends send all that
/// they have kept, and both skip what they have seen. The *acceptor* cannot dial, so it *nudges* the dialer, which may
/// not have noticed. A session ends only when its peer closes it or is gone. An outage is for whoever waits to judge.
///
/// Plain connections pass through. Any thread may call it.
class Sessions final : private EventLoop::Client {
 public:
  /// As EventLoop::Client. An exception ends the session that caused it.
  class Client {
   public:
    virtual ~Client() = default;
    /// Whether the sender knows this rank's secret.
    virtual bool authenticate(const ControlHello& hello) = 0;
    /// `from` is the rank that made the connection.
    virtual void on_message(ConnectionId id, int from, Message message) = 0;
    virtual void on_end(ConnectionId id, int error) = 0;
    virtual void on_timer() = 0;
  };

  Sessions(Client& client, double heartbeat_seconds);

  /// For all but sending and closing.
  EventLoop& loop() { return loop_; }

  struct Ends {
    Address own;  ///< Where this rank listens.
    Address peer;
    std::string name;  ///< "from rank 0 (node1, pid 7) to ...".
  };
  ConnectionId open(Ends ends, const ControlHello& hello);

  /// These take a session or a plain connection, and ignore one that has ended.
  void send(ConnectionId id, const Message& message);
  void close(ConnectionId id);
  /// Whether the system has taken all that was sent. It delivers that even if the process exits.
  bool is_flushed(ConnectionId id) const;

  /// The errno, if the peer has been out of reach for TUTTI_HEARTBEAT_SECONDS of a wait that began at `since`.
  std::optional<int> outage(ConnectionId id, Clock::time_point since) const;

 private:
  using Token = std::array<std::uint64_t, 2>;
  struct Outage {
    Clock::time_point began;
    int cause;
    Clock::time_point failed_at;  // The last attempt, and why.
    int error;
    std::optional<Clock::time_point> turned_away_since;
    Clock::duration pause{};
    bool is_over = false;
  };
  struct Session {
    bool dials = false;
    Ends ends;
    ControlHello hello;  // That this end sends. A nudge has the token for its secret.
    Token token{};
    int dialer = 0;
    std::uint64_t epoch = 0;      // Counts the dialer's connections.
    ConnectionId connection = 0;  // It carries messages, unless it is a nudge.
    bool is_nudge = false;
    bool is_welcome = false;  // The peer has answered on it.
    bool was_welcome = false;
    Clock::time_point attempt_at;  // When the connection was begun, or when the next is due.
    std::optional<Outage> outage;  // The latest.
    std::deque<Message> kept;
    std::uint64_t sent = 0;
    std::uint64_t received = 0;

    bool is_broken() const { return outage && !outage->is_over; }
  };
  using Lock = std::lock_guard<std::mutex>;

  bool authenticate(ConnectionId connection, const ControlHello& hello) override;
  void on_message(ConnectionId connection, Message message) override;
  void on_end(ConnectionId connection, int error) override;
  void on_timer() override;

  /// Returns false if the message was bad.
  bool deliver(ConnectionId id, const Message& message);
  std::optional<Message> unwrap(Session& session, const Message& message);
  void on_resume(ConnectionId connection, std::string_view body);
  void on_nudge(ConnectionId connection, const Token& token, std::string_view body);
  void on_welcome(Session& session);
  /// Returns false if the peer is gone.
  bool on_break(Session& session, int error);
  void dial(ConnectionId id, Session& session);
  void attach(ConnectionId id, Session& session, ConnectionId connection, const Message& first);
  void detach(Session& session);
  void forget(ConnectionId id);

  Client& client_;
  const double heartbeat_seconds_;
  EventLoop loop_;

  mutable std::mutex mutex_;
  std::map<ConnectionId, Session> sessions_;  // Each has the id of its first connection.
  std::map<ConnectionId, ConnectionId> session_on_;
  std::map<Token, ConnectionId> dialed_;
  std::map<Token, ConnectionId> accepted_;
  std::deque<Token> closed_;                   // Recent sessions, whose stale connections or nudges may yet arrive.
  std::map<ConnectionId, int> plain_from_;     // Accepted connections that belong to no session,
  std::map<ConnectionId, Token> nudges_from_;  // and those that are nudges.
  std::map<std::string, Clock::time_point> warned_at_;
};

}  // namespace tutti
