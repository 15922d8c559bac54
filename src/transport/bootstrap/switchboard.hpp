// The event loop under a rank's control plane and under the rendezvous.
#pragma once
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "transport/bootstrap/connection.hpp"

namespace tutti {

/// Names a connection. Never reused, and never zero.
using LineId = std::uint64_t;

/// Any thread may call it. A line that has ended is ignored.
class Switchboard {
 public:
  /// Called on the thread in run() with no lock held, so a client may hold its own lock when it calls the board.
  /// An exception ends the line that caused it.
  class Client {
   public:
    virtual ~Client() = default;
    /// Nothing else is heard of a caller until it has been admitted.
    virtual bool admit(LineId line, const Greeting& greeting) = 0;
    virtual void on_message(LineId line, Message message) = 0;
    /// `error` is an errno, or zero if the peer closed the line. Not called after hang_up().
    virtual void on_end(LineId line, int error) = 0;
    virtual void on_alarm() = 0;
  };

  Switchboard(Client& client, double heartbeat_seconds);

  /// Serves until stop().
  void run();
  void stop();
  /// Calls on_alarm() at `when`, unless an earlier alarm is set.
  void set_alarm(Clock::time_point when);

  void listen(Descriptor listener, bool local);
  void stop_listening();
  /// Set while callers have been kept waiting for a second or more, for want of descriptors.
  std::optional<Error> starvation() const;

  /// The greeting goes out with the first message.
  LineId dial(Dialing dialing, bool local, const Greeting& greeting);
  void send(LineId line, const Message& message);
  void hang_up(LineId line);
  /// Whether the system has taken all that was sent on `line`. It delivers that even if the process exits.
  bool is_flushed(LineId line) const { return backlog(line) == 0; }
  /// The number of messages that it has not taken yet.
  std::size_t backlog(LineId line) const;

 private:
  struct Line {
    Connection connection;
    bool watches_writes = false;
  };
  struct Door {
    Descriptor socket;
    bool local;
  };
  struct Shortage {
    Error error;
    Clock::time_point since;
  };
  using Lock = std::unique_lock<std::mutex>;

  void watch(int operation, const Descriptor& descriptor, LineId id, std::uint32_t events);
  void wake_by(Clock::time_point when);
  int milliseconds_to_sleep();
  LineId add(Descriptor socket, bool local);
  void remove(LineId id);
  void end(LineId id, int error);
  void after_sending(LineId id, Line& line);
  void accept(const Door& door, Lock& lock);
  void set_doors_open(bool open);
  void serve(LineId id, Lock& lock);
  bool deliver_next(LineId id, Lock& lock);
  void check_up();
  void report(Lock& lock);

  static constexpr Clock::time_point kNever = Clock::time_point::max();

  Client& client_;
  const double heartbeat_seconds_;
  Descriptor epoll_;
  Descriptor bell_;

  mutable std::mutex mutex_;
  LineId next_id_ = 1;
  std::map<LineId, Door> doors_;
  std::map<LineId, Line> lines_;
  std::set<LineId> strangers_;                 // Lines that have not presented a secret yet, oldest first.
  std::vector<std::pair<LineId, int>> ended_;  // The client has not been told yet.
  std::optional<Shortage> shortage_;
  Clock::time_point alarm_ = kNever;
  Clock::time_point next_check_ = kNever;
  Clock::time_point asleep_until_;  // In the past while the loop is awake.
  bool stopping_ = false;
};

}  // namespace tutti
