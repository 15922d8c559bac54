#include "transport/bootstrap/gather_tree.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

constexpr auto kProbeAfter = 100ms;
constexpr Clock::time_point kNever = Clock::time_point::max();

Message failure_message(MessageKind kind, std::uint64_t round, const Error& error) {
  return {kind, Writer().plain(round).error(error).take()};
}

}  // namespace

GatherTree::GatherTree(Sessions& sessions, RpcClient& rpc_client, int rank, int size)
    : sessions_(sessions), rpc_client_(rpc_client), rank_(rank), place_(rank, size) {
  for (const int neighbour : place_.neighbours()) neighbours_[neighbour] = {};
}

void GatherTree::connect(const PeerTable& peers, const Fault& fault) {
  Lock lock(mutex_);
  peers_ = &peers;
  if (place_.parent) {
    const ConnectionId connection = neighbours_[*place_.parent].connection =
        rpc_client_.connect(peers.members[*place_.parent]);
    sessions_.send(connection, {MessageKind::Attach});
    catch_up(connection);
  }
  flood_disconnects();
  const auto is_settled = [](const auto& entry) {
    return entry.second.connection != 0 || entry.second.disconnect_reason;
  };
  const auto all_settled = [&] { return std::ranges::all_of(neighbours_, is_settled); };
  if (wait_until(changed_, lock, sessions_.loop(), fault, Clock::now() + kProbeAfter, all_settled)) return;

  for (const auto& entry : neighbours_) {
    if (is_settled(entry)) continue;
    const ConnectionId probe = rpc_client_.connect(peers.members[entry.first]);
    probes_[probe] = entry.first;
    // Nobody publishes the empty key, so this only holds the connection open.
    sessions_.send(probe, {MessageKind::LookUp});
  }
  const Clock::time_point since = Clock::now();
  wait_until(changed_, lock, sessions_.loop(), fault, kNever, [&] {
    check_for_outages(since);
    return all_settled();
  });
  for (const auto& [probe, child] : std::exchange(probes_, {})) sessions_.close(probe);
}

std::vector<Bytes> GatherTree::all_gather(const Bytes& mine, const Fault& fault) {
  Lock lock(mutex_);
  const Round round = next_round_++;
  failures_.erase(failures_.begin(), failures_.lower_bound(round));
  try {
    return decode_pieces(exchange(round, Writer().bytes(mine).take(), lock, fault), peers_->members.size());
  } catch (...) {
    flood(round, blame(peers_->members[rank_], current_error()), 0);
    throw;
  }
}

void GatherTree::abandon(const Error& error) {
  const Lock lock(mutex_);
  flood(next_round_++, blame(peers_->members[rank_], error), 0);
}

void GatherTree::leave() {
  const Lock lock(mutex_);
  flood({next_round_, {ncclRemoteError, describe(peers_->members[rank_], DisconnectReason::Closed)}}, 0);
}

std::uint64_t GatherTree::next_round() {
  const Lock lock(mutex_);
  return next_round_;
}

Bytes GatherTree::exchange(Round round, Bytes gathered, Lock& lock, const Fault& fault) {
  for (const int child : place_.children) gathered += receive(child, round, lock, fault);
  if (place_.parent) {
    send(*place_.parent, round, gathered);
    gathered = receive(*place_.parent, round, lock, fault);
  }
  for (const int child : place_.children) {
    send(child, round, gathered);
    neighbours_[child].finished = round + 1;
  }
  // The caller may exit as soon as this returns.
  const Clock::time_point since = Clock::now();
  for (const int child : place_.children)
    while (!neighbours_[child].disconnect_reason && !sessions_.is_flushed(neighbours_[child].connection)) {
      fault.check();
      check_for_outages(since);
      changed_.wait_for(lock, 1ms);
    }
  return gathered;
}

Bytes GatherTree::receive(int from, Round round, Lock& lock, const Fault& fault) {
  Neighbour& neighbour = neighbours_[from];
  const Clock::time_point since = Clock::now();
  wait_until(changed_, lock, sessions_.loop(), fault, kNever, [&] {
    if (neighbour.received.contains(round)) return true;
    check_for_outages(since);
    for (const Loss& loss : losses_)
      if (loss.first <= round) flood(round, loss.error, 0);
    if (failures_.contains(round)) throw Error(failures_.at(round));
    return false;
  });
  neighbour.received.erase(neighbour.received.begin(), neighbour.received.find(round));
  return std::exchange(neighbour.received[round], {});
}

void GatherTree::send(int to, Round round, const Bytes& bytes) {
  sessions_.send(neighbours_[to].connection, {MessageKind::Gathered, Writer().plain(round).raw(bytes).take()});
}

void GatherTree::flood(Round round, const Error& error, ConnectionId source) {
  if (!failures_.emplace(round, error).second) return;
  for (const auto& [rank, neighbour] : neighbours_)
    if (neighbour.connection != source)
      sessions_.send(neighbour.connection, failure_message(MessageKind::Failed, round, error));
}

void GatherTree::flood(const Loss& loss, ConnectionId source) {
  if (!losses_.empty() && losses_.back().first <= loss.first) return;
  losses_.push_back(loss);
  for (const auto& [rank, neighbour] : neighbours_)
    if (neighbour.connection != source)
      sessions_.send(neighbour.connection, failure_message(MessageKind::Lost, loss.first, loss.error));
}

void GatherTree::flood_disconnects() {
  if (peers_ == nullptr) return;
  for (const auto& [rank, neighbour] : neighbours_)
    if (neighbour.disconnect_reason)
      flood({neighbour.finished, {ncclRemoteError, describe(peers_->members[rank], *neighbour.disconnect_reason)}}, 0);
}

void GatherTree::check_for_outages(Clock::time_point waiting_since) {
  const auto check = [&](ConnectionId connection, Neighbour& neighbour) {
    const std::optional<int> error = sessions_.outage(connection, waiting_since);
    if (!error) return;  // Otherwise the session stays, so that the neighbour hears of the loss if the network returns.
    neighbour.disconnect_reason = disconnect_reason_of(*error);
    flood_disconnects();
  };
  for (auto& [rank, neighbour] : neighbours_) check(neighbour.connection, neighbour);
  for (const auto& [probe, child] : probes_)
    if (neighbours_[child].connection == 0) check(probe, neighbours_[child]);
}

void GatherTree::catch_up(ConnectionId connection) {
  for (const auto& [round, error] : failures_)
    sessions_.send(connection, failure_message(MessageKind::Failed, round, error));
  for (const Loss& loss : losses_)
    sessions_.send(connection, failure_message(MessageKind::Lost, loss.first, loss.error));
}

GatherTree::Neighbour* GatherTree::neighbour_on(ConnectionId connection) {
  for (auto& [rank, neighbour] : neighbours_)
    if (neighbour.connection == connection) return &neighbour;
  return nullptr;
}

void GatherTree::on_attach(ConnectionId connection, int from) {
  const Lock lock(mutex_);
  Reader::require(from > rank_ && neighbours_.contains(from) && neighbours_[from].connection == 0);
  neighbours_[from] = {connection};
  catch_up(connection);
  changed_.notify_all();
}

void GatherTree::on_message(ConnectionId connection, const Message& message) {
  Reader reader(message.body);
  const auto round = reader.plain<Round>();
  {
    const Lock lock(mutex_);
    Neighbour* const neighbour = neighbour_on(connection);
    Reader::require(neighbour != nullptr);
    if (message.kind == MessageKind::Failed) {
      flood(round, reader.error(), connection);
    } else if (message.kind == MessageKind::Lost) {
      flood({round, reader.error()}, connection);
    } else {
      Reader::require(message.kind == MessageKind::Gathered);
      neighbour->received[round] = reader.rest();
      if (place_.parent && neighbour == &neighbours_[*place_.parent]) neighbour->finished = round + 1;
    }
  }
  changed_.notify_all();
}

void GatherTree::on_end(ConnectionId connection, int error) {
  const Lock lock(mutex_);
  Neighbour* neighbour = neighbour_on(connection);
  if (const auto probe = probes_.find(connection); probe != probes_.end() && neighbours_[probe->second].connection == 0)
    neighbour = &neighbours_[probe->second];
  if (neighbour == nullptr) return;
  neighbour->disconnect_reason = disconnect_reason_of(error);
  flood_disconnects();
  changed_.notify_all();
}

}  // namespace tutti
