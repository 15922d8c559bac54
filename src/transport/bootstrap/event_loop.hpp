// The event loop under a rank's control plane and under the rendezvous.
#pragma once
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "transport/bootstrap/connection.hpp"

namespace tutti {

/// Names a connection. Never reused, and never zero.
using ConnectionId = std::uint64_t;

/// Any thread may call it. A connection that has ended is ignored.
class EventLoop {
 public:
  /// Called on the thread in run() with no lock held, so a client may hold its own lock when it calls the loop.
  /// An exception ends the connection that caused it.
  class Client {
   public:
    virtual ~Client() = default;
    /// No other event comes from an accepted connection until this has returned true.
    virtual bool authenticate(ConnectionId id, const ControlHello& hello) = 0;
    virtual void on_message(ConnectionId id, Message message) = 0;
    /// `error` is an errno, or zero if the peer closed the connection. Not called after close().
    virtual void on_end(ConnectionId id, int error) = 0;
    virtual void on_timer() = 0;
  };

  EventLoop(Client& client, double heartbeat_seconds);

  /// Serves until stop().
  void run();
  void stop();
  /// Calls on_timer() at `when`, unless an earlier timer is set.
  void set_timer(Clock::time_point when);

  void listen(Descriptor listener, bool local);
  void stop_listening();
  /// Set while peers have been kept waiting for a second or more, for want of descriptors.
  std::optional<Error> accept_failure() const;

  /// The hello goes out with the first message.
  ConnectionId connect(PendingConnect pending, bool local, const ControlHello& hello);
  /// For a connection that its owner can replace: a brief silence ends it.
  void watch_closely(ConnectionId id);
  void send(ConnectionId id, const Message& message);
  void close(ConnectionId id);
  /// Whether the system has taken all that was sent on `connection`. It delivers that even if the process exits.
  bool is_flushed(ConnectionId id) const { return backlog(id) == 0; }
  /// The number of messages that it has not taken yet.
  std::size_t backlog(ConnectionId id) const;

 private:
  struct Entry {
    Connection connection;
    bool watches_writes = false;
    bool is_watched_closely = false;
  };
  struct ListenSocket {
    Descriptor socket;
    bool local;
  };
  struct Shortage {
    Error error;
    Clock::time_point since;
  };
  using Lock = std::unique_lock<std::mutex>;

  void watch(int operation, const Descriptor& descriptor, ConnectionId id, std::uint32_t events);
  void wake_by(Clock::time_point when);
  int milliseconds_to_sleep();
  ConnectionId add(Descriptor socket, bool local);
  void remove(ConnectionId id);
  void end(ConnectionId id, int error);
  void after_sending(ConnectionId id, Entry& entry);
  void accept(const ListenSocket& listener, Lock& lock);
  void set_accepting(bool accepting);
  void serve(ConnectionId id, Lock& lock);
  bool deliver_next(ConnectionId id, Lock& lock);
  void check_health();
  void notify_client(Lock& lock);

  static constexpr Clock::time_point kNever = Clock::time_point::max();

  Client& client_;
  const double heartbeat_seconds_;
  Descriptor epoll_;
  Descriptor wakeup_;

  mutable std::mutex mutex_;
  ConnectionId next_id_ = 1;
  std::map<ConnectionId, ListenSocket> listeners_;
  std::map<ConnectionId, Entry> connections_;
  std::set<ConnectionId> unauthenticated_;           // Connections that have not presented a secret yet, oldest first.
  std::vector<std::pair<ConnectionId, int>> ended_;  // The client has not been told yet.
  std::optional<Shortage> shortage_;
  Clock::time_point timer_ = kNever;
  Clock::time_point next_check_ = kNever;
  Clock::time_point asleep_until_;  // In the past while the loop is awake.
  bool stopping_ = false;
};

}  // namespace tutti
