#include "transport/bootstrap/desk.hpp"

namespace tutti {

void Desk::serve(Topic topic, Control::Handler handler) {
  Service& service = services_.at(static_cast<std::size_t>(topic));
  const std::lock_guard lock(service.running);
  service.handler = std::move(handler);
  if (service.handler) board_.set_alarm(Clock::now());
}

void Desk::publish(const std::string& key, Message reply) {
  const std::lock_guard lock(mutex_);
  std::erase_if(wanted_, [&](const auto& entry) {
    if (entry.second == key) board_.send(entry.first, reply);
    return entry.second == key;
  });
  published_[key] = std::move(reply);
}

void Desk::withdraw(const std::string& key) {
  const std::lock_guard lock(mutex_);
  published_.erase(key);
}

std::optional<Message> Desk::reply_to(int from, std::string_view request) {
  Reader reader(request);
  Service& service = services_.at(reader.up_to<std::uint8_t>(kMaxTopics - 1));
  const std::lock_guard lock(service.running);
  if (!service.handler) return std::nullopt;
  try {
    return Message{MessageKind::Answer, service.handler(from, Bytes(reader.rest()))};
  } catch (...) {
    return refusal(current_error());
  }
}

void Desk::on_request(LineId line, int from, std::string_view body) {
  Request request{from, Bytes(body)};
  if (!try_to_answer(line, request)) unanswered_.insert_or_assign(line, std::move(request));
}

void Desk::on_look_up(LineId line, std::string key) {
  const std::lock_guard lock(mutex_);
  if (const auto found = published_.find(key); found != published_.end())
    board_.send(line, found->second);
  else
    wanted_[line] = std::move(key);
}

void Desk::on_end(LineId line) {
  unanswered_.erase(line);
  const std::lock_guard lock(mutex_);
  wanted_.erase(line);
}

void Desk::on_alarm() {
  std::erase_if(unanswered_, [this](const auto& entry) { return try_to_answer(entry.first, entry.second); });
}

bool Desk::try_to_answer(LineId line, const Request& request) {
  const std::optional<Message> reply = reply_to(request.from, request.body);
  if (reply) board_.send(line, *reply);
  return reply.has_value();
}

}  // namespace tutti
