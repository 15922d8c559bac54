#include "transport/bootstrap/rpc_client.hpp"

namespace tutti {

DisconnectReason disconnect_reason_of(int error) {
  if (error == 0 || error == ECONNREFUSED || error == ECONNRESET || error == EPIPE) return DisconnectReason::Closed;
  return error == ETIMEDOUT ? DisconnectReason::Silent : DisconnectReason::Unreachable;
}

RpcClient::Rpc::~Rpc() {
  rpc_client_.sessions_.close(line_);
  const std::lock_guard lock(rpc_client_.mutex_);
  rpc_client_.slots_.erase(line_);
}

void RpcClient::Rpc::send(const Message& message) {
  {
    const std::lock_guard lock(rpc_client_.mutex_);
    rpc_client_.slots_.at(line_).awaited_since = Clock::now();
  }
  rpc_client_.sessions_.send(line_, message);
}

std::optional<Message> RpcClient::Rpc::await(const Fault& fault, Clock::time_point deadline) {
  std::unique_lock lock(rpc_client_.mutex_);
  wait_until(rpc_client_.changed_, lock, rpc_client_.sessions_.loop(), fault, deadline, [&] {
    const ReplySlot& slot = rpc_client_.slot_of(line_);
    return slot.reply || slot.disconnect_reason;
  });
  return std::exchange(rpc_client_.slots_.at(line_).reply, std::nullopt);
}

void RpcClient::Rpc::ask(Topic topic, const Bytes& request) {
  send({MessageKind::Request, Writer().plain(topic).raw(request).take()});
}

std::optional<Bytes> RpcClient::Rpc::answer() {
  const std::lock_guard lock(rpc_client_.mutex_);
  std::optional<Message> reply = std::exchange(rpc_client_.slots_.at(line_).reply, std::nullopt);
  if (!reply) return std::nullopt;
  return body_of_answer(std::move(*reply));
}

std::optional<DisconnectReason> RpcClient::Rpc::disconnect_reason() const {
  const std::lock_guard lock(rpc_client_.mutex_);
  const ReplySlot& slot = rpc_client_.slot_of(line_);
  return slot.reply ? std::nullopt : slot.disconnect_reason;
}

ConnectionId RpcClient::connect(const Member& peer) {
  if (peer.identity.host == self_.identity.host) return connect_plainly(peer);
  return sessions_.open(
      {self_.contact.address, peer.contact.address, text("from {} to {}", describe(self_), describe(peer))},
      {.from = self_.rank, .secret = peer.contact.secret});
}

ConnectionId RpcClient::connect_plainly(const Member& peer) {
  const bool local = peer.identity.host == self_.identity.host;
  return sessions_.loop().connect(
      local ? start_local_connect(peer.contact.local_name) : start_connect(peer.contact.address), local,
      {.from = self_.rank, .secret = peer.contact.secret});
}

std::unique_ptr<RpcClient::Rpc> RpcClient::open(const Member& peer) {
  const std::lock_guard lock(mutex_);  // Keeps the connection's events back until it has a reply slot.
  return open_slot(connect(peer));
}

std::unique_ptr<RpcClient::Rpc> RpcClient::open(const Address& address, const Secret& secret) {
  const std::lock_guard lock(mutex_);
  return open_slot(sessions_.loop().connect(start_connect(address), false, {.from = self_.rank, .secret = secret}));
}

std::unique_ptr<RpcClient::Rpc> RpcClient::open_slot(ConnectionId connection) {
  slots_[connection] = {};
  return std::make_unique<Rpc>(*this, connection);
}

RpcClient::ReplySlot& RpcClient::slot_of(ConnectionId connection) {
  ReplySlot& slot = slots_.at(connection);
  if (slot.awaited_since && !slot.disconnect_reason)
    if (const std::optional<int> error = sessions_.outage(connection, *slot.awaited_since))
      slot.disconnect_reason = disconnect_reason_of(*error);
  return slot;
}

bool RpcClient::on_message(ConnectionId connection, Message& message) {
  {
    const std::lock_guard lock(mutex_);
    const auto found = slots_.find(connection);
    if (found == slots_.end()) return false;
    found->second.reply = std::move(message);
    found->second.awaited_since.reset();
  }
  changed_.notify_all();
  return true;
}

void RpcClient::on_end(ConnectionId connection, int error) {
  const std::lock_guard lock(mutex_);
  const auto found = slots_.find(connection);
  if (found == slots_.end()) return;
  found->second.disconnect_reason = disconnect_reason_of(error);
  changed_.notify_all();
}

}  // namespace tutti
