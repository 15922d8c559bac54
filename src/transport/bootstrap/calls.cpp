#include "transport/bootstrap/calls.hpp"

namespace tutti {

DisconnectReason disconnect_reason_of(int error) {
  if (error == 0 || error == ECONNREFUSED || error == ECONNRESET || error == EPIPE) return DisconnectReason::Closed;
  return error == ETIMEDOUT ? DisconnectReason::Silent : DisconnectReason::Unreachable;
}

Calls::Call::~Call() {
  calls_.board_.hang_up(line_);
  const std::lock_guard lock(calls_.mutex_);
  calls_.mailboxes_.erase(line_);
}

std::optional<Message> Calls::Call::await(const Fault& fault, Clock::time_point deadline) {
  std::unique_lock lock(calls_.mutex_);
  Mailbox& mailbox = calls_.mailboxes_.at(line_);
  wait_until(calls_.changed_, lock, calls_.board_, fault, deadline,
             [&] { return mailbox.reply || mailbox.disconnect_reason; });
  return std::exchange(mailbox.reply, std::nullopt);
}

void Calls::Call::ask(Topic topic, const Bytes& request) {
  send({MessageKind::Request, Writer().plain(topic).raw(request).take()});
}

std::optional<Bytes> Calls::Call::answer() {
  const std::lock_guard lock(calls_.mutex_);
  std::optional<Message> reply = std::exchange(calls_.mailboxes_.at(line_).reply, std::nullopt);
  if (!reply) return std::nullopt;
  return body_of_answer(std::move(*reply));
}

std::optional<DisconnectReason> Calls::Call::disconnect_reason() const {
  const std::lock_guard lock(calls_.mutex_);
  const Mailbox& mailbox = calls_.mailboxes_.at(line_);
  return mailbox.reply ? std::nullopt : mailbox.disconnect_reason;
}

LineId Calls::dial(const Member& peer) {
  const bool local = peer.identity.host == self_.identity.host;
  return board_.dial(local ? start_local_connect(peer.contact.local_name) : start_connect(peer.contact.address), local,
                     {.from = self_.rank, .secret = peer.contact.secret});
}

std::unique_ptr<Calls::Call> Calls::call(const Member& peer) {
  const std::lock_guard lock(mutex_);  // Keeps the line's events back until it has a mailbox.
  return open_mailbox(dial(peer));
}

std::unique_ptr<Calls::Call> Calls::call(const Address& address, const Secret& secret) {
  const std::lock_guard lock(mutex_);
  return open_mailbox(board_.dial(start_connect(address), false, {.from = self_.rank, .secret = secret}));
}

std::unique_ptr<Calls::Call> Calls::open_mailbox(LineId line) {
  mailboxes_[line] = {};
  return std::make_unique<Call>(*this, line);
}

bool Calls::on_message(LineId line, Message& message) {
  {
    const std::lock_guard lock(mutex_);
    const auto found = mailboxes_.find(line);
    if (found == mailboxes_.end()) return false;
    found->second.reply = std::move(message);
  }
  changed_.notify_all();
  return true;
}

void Calls::on_end(LineId line, int error) {
  const std::lock_guard lock(mutex_);
  const auto found = mailboxes_.find(line);
  if (found == mailboxes_.end()) return;
  found->second.disconnect_reason = disconnect_reason_of(error);
  changed_.notify_all();
}

}  // namespace tutti
