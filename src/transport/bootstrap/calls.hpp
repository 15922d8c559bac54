// The connections that a rank opens to ask something. Each lasts for as long as its asker holds it.
#pragma once
#include <condition_variable>
#include <map>

#include "transport/bootstrap/roster.hpp"
#include "transport/bootstrap/switchboard.hpp"

namespace tutti {

/// For a connection that ended with the errno `error`, or zero if the peer closed it.
DisconnectReason disconnect_reason_of(int error);

/// Waits under `lock` until `done`, and returns false at `deadline`. Throws a raised fault, and the board's starvation,
/// since what is awaited may be a caller that cannot get in.
template <class Condition>
bool wait_until(std::condition_variable& changed, std::unique_lock<std::mutex>& lock, const Switchboard& board,
                const Fault& fault, Clock::time_point deadline, Condition done) {
  while (!done()) {
    fault.check();
    if (std::optional<Error> starvation = board.starvation()) throw Error(*starvation);
    if (Clock::now() >= deadline) return false;
    changed.wait_for(lock, std::chrono::milliseconds(kFaultPollMilliseconds));
  }
  return true;
}

/// Safe to use from any thread.
class Calls {
 public:
  class Call final : public AsyncRpc {
   public:
    Call(Calls& calls, LineId line) : calls_(calls), line_(line) {}
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() override;

    void send(const Message& message) { calls_.board_.send(line_, message); }
    /// Empty if the line has ended, or at `deadline`.
    std::optional<Message> await(const Fault& fault, Clock::time_point deadline = Clock::time_point::max());

    void ask(Topic topic, const Bytes& request) override;
    std::optional<Bytes> answer() override;
    std::optional<DisconnectReason> disconnect_reason() const override;

   private:
    Calls& calls_;
    LineId line_;
  };

  /// `self` must outlive this.
  Calls(Switchboard& board, const Member& self) : board_(board), self_(self) {}

  /// A bare line, whose events the caller handles itself.
  LineId dial(const Member& peer);
  std::unique_ptr<Call> call(const Member& peer);
  std::unique_ptr<Call> call(const Address& address, const Secret& secret);

  /// Returns whether `line` is a call's.
  bool on_message(LineId line, Message& message);
  void on_end(LineId line, int error);

 private:
  struct Mailbox {
    std::optional<Message> reply;
    std::optional<DisconnectReason> disconnect_reason;
  };

  std::unique_ptr<Call> open_mailbox(LineId line);

  Switchboard& board_;
  const Member& self_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<LineId, Mailbox> mailboxes_;
};

}  // namespace tutti
