// A connection to a peer's DataListener, made in the background.
#pragma once
#include <functional>
#include <optional>

#include "transport/net/transport.hpp"

namespace tutti {

/// Used only under the proxy's lock. What was written still arrives after it is destroyed.
class OutboundConnection {
 public:
  /// `changed` runs when the connection opens or ends, and when it has input or new room for output.
  OutboundConnection(const NetContext& context, Dial dial, std::function<void()> changed);

  bool is_open() const { return state_ == State::Open; }
  bool has_ended() const { return state_ == State::Ended; }

  /// Only until it has ended.
  const Descriptor& socket() const { return socket_->descriptor(); }

  /// Sends a message so small, and so seldom, that the socket has room for it.
  void send_whole(const void* message, std::size_t size);

  /// Call after writing to socket(), so that tick() checks that the other host acknowledges it.
  void expect_delivery() { undelivered_ = true; }
  bool awaits_delivery() const { return undelivered_; }

  /// Closes the connection, and reports the errno or zero as a break.
  void end(int error);

  void tick();
  /// As Sender::probe.
  void probe();

 private:
  enum class State { Connecting, Open, Ended };
  void on_events(std::uint32_t events);
  bool has_failed_probe();

  const NetContext& context_;
  Dial dial_;
  std::function<void()> changed_;
  State state_ = State::Connecting;
  Clock::time_point started_ = Clock::now();
  bool undelivered_ = false;
  std::optional<Clock::time_point> probed_at_;
  std::optional<Proxy::Socket> socket_;
};

}  // namespace tutti
