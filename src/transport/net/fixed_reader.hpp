#pragma once
#include <optional>
#include <type_traits>

#include "transport/bootstrap/socket.hpp"

namespace tutti {

/// Collects messages of one fixed size from a non-blocking socket, and never reads past the end of one.
template <class Message>
class FixedReader {
  static_assert(std::is_trivially_copyable_v<Message>);

 public:
  struct Result {
    std::optional<Message> message;
    Moved last;
  };

  Result read(const Descriptor& socket) {
    const Moved last = receive_some(socket, reinterpret_cast<std::byte*>(&message_) + size_, sizeof message_ - size_);
    size_ += last.bytes;
    if (size_ < sizeof message_) return {std::nullopt, last};
    size_ = 0;
    return {message_, last};
  }

 private:
  Message message_{};
  std::size_t size_ = 0;
};

}  // namespace tutti
