#pragma once
#include <deque>
#include <optional>

#include "base/clock.hpp"
#include "transport/bootstrap/frame.hpp"
#include "transport/bootstrap/socket.hpp"

namespace tutti {

/// One socket with its queues. It never blocks, and its owner serialises all calls.
class Connection {
 public:
  Connection(Descriptor socket, bool local) : socket_(std::move(socket)), local_(local) {}

  const Descriptor& socket() const { return socket_; }

  /// Goes out in front of the first message.
  void set_hello(const ControlHello& hello);
  void send(const Message& message);
  /// Hands the system as much as it takes.
  void flush();
  bool has_unsent() const { return !send_queue_.empty(); }
  std::size_t unsent_messages() const { return send_queue_.size(); }

  /// Reads once. Returns the errno if the connection has ended, which is zero if the peer closed it.
  std::optional<int> receive();
  std::optional<ControlHello> take_hello() { return parser_.hello(); }
  std::optional<Message> take_message();

  /// Whether is_silent() needs asking: keepalive covers a connection only once all that it sent was delivered.
  bool awaits_delivery() const { return awaits_delivery_; }
  bool is_silent(double seconds);

 private:
  struct OutgoingFrame {
    Bytes bytes;
    std::shared_ptr<Descriptor> descriptor;
    std::size_t sent = 0;
  };

  Descriptor socket_;
  bool local_;
  Bytes hello_;
  std::deque<OutgoingFrame> send_queue_;
  std::optional<Clock::time_point> connect_started_;  // Until the system takes the first byte.
  bool awaits_delivery_ = false;
  int send_error_ = 0;
  FrameParser parser_;
  Descriptor passed_;  // For the message that is arriving.
};

}  // namespace tutti
