#include "transport/bootstrap/frame.hpp"

#include <sys/random.h>

namespace tutti {
namespace {

constexpr std::size_t kHeaderBytes = 6;

}  // namespace

Secret Secret::random() {
  Secret secret;
  if (getentropy(secret.words.data(), sizeof secret.words) != 0) fail_errno("cannot get random bytes for a secret");
  return secret;
}

Message refusal(const Error& error) { return {MessageKind::Refusal, Writer().error(error).take()}; }

Bytes body_of_answer(Message message) {
  if (message.kind == MessageKind::Refusal) throw Reader(message.body).error();
  Reader::require(message.kind == MessageKind::Answer);
  return std::move(message.body);
}

void check_message_size(std::size_t bytes) {
  if (bytes > kMaxMessageBytes)
    fail(ncclInvalidArgument, "a control message of {} bytes is over the limit of {}", bytes, kMaxMessageBytes);
}

Bytes encode_frame(const Message& message) {
  check_message_size(message.body.size());
  return Writer().plain(message.kind).plain(message.descriptor != nullptr).bytes(message.body).take();
}

void FrameParser::feed(std::string_view arrived) {
  buffer_.erase(0, std::exchange(consumed_, 0));
  buffer_ += arrived;
}

void FrameParser::consume(std::size_t size) {
  consumed_ += size;
  if (consumed_ < buffer_.size()) return;
  Bytes().swap(buffer_);  // An idle connection holds no memory.
  consumed_ = 0;
}

std::optional<ControlHello> FrameParser::hello() {
  const std::string_view magic(ControlHello::kMagic.data(), ControlHello::kMagic.size());
  Reader::require(magic.starts_with(unread().substr(0, magic.size())));
  if (unread().size() < sizeof(ControlHello)) return std::nullopt;
  const auto hello = Reader(unread()).plain<ControlHello>();
  consume(sizeof hello);
  return hello;
}

std::optional<Message> FrameParser::message() {
  if (unread().size() < kHeaderBytes) return std::nullopt;
  Reader reader(unread());
  Message message{.kind = reader.up_to(MessageKind::Goodbye)};
  const bool has_descriptor = reader.flag();
  const std::size_t size = reader.up_to<std::uint32_t>(kMaxMessageBytes);
  if (reader.rest().size() < size) return std::nullopt;
  message.body = reader.raw(size);
  if (has_descriptor) message.descriptor = std::make_shared<Descriptor>();
  consume(kHeaderBytes + size);
  return message;
}

}  // namespace tutti
