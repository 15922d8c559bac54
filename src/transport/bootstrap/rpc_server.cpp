#include "transport/bootstrap/rpc_server.hpp"

namespace tutti {

void RpcServer::serve(Topic topic, Control::Handler handler) {
  Service& service = services_.at(static_cast<std::size_t>(topic));
  const std::lock_guard lock(service.running);
  service.handler = std::move(handler);
  if (service.handler) sessions_.loop().set_timer(Clock::now());
}

void RpcServer::publish(const std::string& key, Message reply) {
  const std::lock_guard lock(mutex_);
  std::erase_if(wanted_, [&](const auto& entry) {
    if (entry.second == key) sessions_.send(entry.first, reply);
    return entry.second == key;
  });
  published_[key] = std::move(reply);
}

void RpcServer::withdraw(const std::string& key) {
  const std::lock_guard lock(mutex_);
  published_.erase(key);
}

std::optional<Message> RpcServer::reply_to(int from, std::string_view request) {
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

void RpcServer::on_request(ConnectionId connection, int from, std::string_view body) {
  Request request{from, Bytes(body)};
  if (!try_to_answer(connection, request)) unanswered_.insert_or_assign(connection, std::move(request));
}

void RpcServer::on_look_up(ConnectionId connection, std::string key) {
  const std::lock_guard lock(mutex_);
  if (const auto found = published_.find(key); found != published_.end())
    sessions_.send(connection, found->second);
  else
    wanted_[connection] = std::move(key);
}

void RpcServer::on_end(ConnectionId connection) {
  unanswered_.erase(connection);
  const std::lock_guard lock(mutex_);
  wanted_.erase(connection);
}

void RpcServer::on_timer() {
  std::erase_if(unanswered_, [this](const auto& entry) { return try_to_answer(entry.first, entry.second); });
}

bool RpcServer::try_to_answer(ConnectionId connection, const Request& request) {
  const std::optional<Message> reply = reply_to(request.from, request.body);
  if (reply) sessions_.send(connection, *reply);
  return reply.has_value();
}

}  // namespace tutti
