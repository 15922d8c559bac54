#include "transport/bootstrap/connection.hpp"

namespace tutti {

void Connection::set_hello(const ControlHello& hello) {
  hello_ = to_bytes(hello);
  connect_started_ = Clock::now();
}

void Connection::send(const Message& message) {
  const bool drops_descriptor = message.descriptor && !local_;
  Bytes frame = drops_descriptor ? encode_frame({message.kind, message.body}) : encode_frame(message);
  send_queue_.push_back({std::exchange(hello_, {}) + std::move(frame), local_ ? message.descriptor : nullptr});
  flush();
}

void Connection::flush() {
  while (!send_queue_.empty()) {
    awaits_delivery_ = !local_;
    OutgoingFrame& outgoing = send_queue_.front();
    const std::string_view rest = std::string_view(outgoing.bytes).substr(outgoing.sent);
    const Moved moved = outgoing.descriptor && outgoing.sent == 0
                            ? send_with_descriptor(socket_, rest, *outgoing.descriptor)
                            : send_some(socket_, rest.data(), rest.size());
    if (moved.ended) {
      // The end is reported by receive(), after whatever the peer sent before it.
      if (send_error_ == 0) send_error_ = moved.error;
      shutdown(socket_.get(), SHUT_WR);
      send_queue_.clear();
      return;
    }
    if (moved.bytes > 0) connect_started_.reset();
    outgoing.sent += moved.bytes;
    if (moved.bytes < rest.size()) return;
    send_queue_.pop_front();
  }
}

std::optional<int> Connection::receive() {
  std::array<char, 32768> chunk;
  const Moved moved = local_ ? receive_with_descriptor(socket_, chunk.data(), chunk.size(), passed_)
                             : receive_some(socket_, chunk.data(), chunk.size());
  if (moved.ended) return send_error_ != 0 ? send_error_ : moved.error;
  parser_.feed({chunk.data(), moved.bytes});
  return std::nullopt;
}

std::optional<Message> Connection::take_message() {
  std::optional<Message> message = parser_.message();
  if (message && message->descriptor) *message->descriptor = std::exchange(passed_, {});
  return message;
}

bool Connection::is_silent(double seconds) {
  if (connect_started_) return Clock::now() - *connect_started_ > from_seconds(seconds);
  const Delivery delivery = check_delivery(socket_, seconds);
  awaits_delivery_ = delivery != Delivery::Done;
  return delivery == Delivery::HostSilent;
}

}  // namespace tutti
