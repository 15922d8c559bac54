// Requests to peers. Each Rpc has a session of its own, which closes with it.
#pragma once
#include <condition_variable>
#include <map>

#include "transport/bootstrap/peer_table.hpp"
#include "transport/bootstrap/sessions.hpp"

namespace tutti {

/// For a connection that ended with the errno `error`, or zero if the peer closed it.
DisconnectReason disconnect_reason_of(int error);

/// Waits under `lock` until `done`, and returns false at `deadline`. Throws a raised fault, and the loop's accept
/// failure, since what is awaited may be a peer that cannot connect.
template <class Condition>
bool wait_until(std::condition_variable& changed, std::unique_lock<std::mutex>& lock, const EventLoop& loop,
                const Fault& fault, Clock::time_point deadline, Condition done) {
  while (!done()) {
    fault.check();
    if (std::optional<Error> accept_failure = loop.accept_failure()) throw Error(*accept_failure);
    if (Clock::now() >= deadline) return false;
    changed.wait_for(lock, std::chrono::milliseconds(kFaultPollMilliseconds));
  }
  return true;
}

/// Safe to use from any thread.
class RpcClient {
 public:
  class Rpc final : public AsyncRpc {
   public:
    Rpc(RpcClient& rpc_client, ConnectionId connection) : rpc_client_(rpc_client), line_(connection) {}
    Rpc(const Rpc&) = delete;
    Rpc& operator=(const Rpc&) = delete;
    ~Rpc() override;

    void send(const Message& message);
    /// Empty if the connection has ended, or at `deadline`.
    std::optional<Message> await(const Fault& fault, Clock::time_point deadline = Clock::time_point::max());

    void ask(Topic topic, const Bytes& request) override;
    std::optional<Bytes> answer() override;
    std::optional<DisconnectReason> disconnect_reason() const override;

   private:
    RpcClient& rpc_client_;
    ConnectionId line_;
  };

  /// `self` must outlive this.
  RpcClient(Sessions& sessions, const Member& self) : sessions_(sessions), self_(self) {}

  /// A session, or within a host a plain connection. The caller handles its events.
  ConnectionId connect(const Member& peer);
  /// The same, but it never heals.
  ConnectionId connect_plainly(const Member& peer);
  std::unique_ptr<Rpc> open(const Member& peer);
  std::unique_ptr<Rpc> open(const Address& address, const Secret& secret);

  /// Returns whether `connection` is an RPC's.
  bool on_message(ConnectionId connection, Message& message);
  void on_end(ConnectionId connection, int error);

 private:
  struct ReplySlot {
    std::optional<Message> reply;
    std::optional<DisconnectReason> disconnect_reason;
    std::optional<Clock::time_point> awaited_since;
  };

  std::unique_ptr<Rpc> open_slot(ConnectionId connection);
  /// Brings its `disconnect_reason` up to date.
  ReplySlot& slot_of(ConnectionId connection);

  Sessions& sessions_;
  const Member& self_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<ConnectionId, ReplySlot> slots_;
};

}  // namespace tutti
