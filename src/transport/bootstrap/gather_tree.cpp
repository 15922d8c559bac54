#include "transport/bootstrap/gather_tree.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

constexpr auto kProbeAfter = 100ms;
constexpr Clock::time_point kNever = Clock::time_point::max();

Message notice(MessageKind kind, std::uint64_t round, const Error& error) {
  return {kind, Writer().plain(round).error(error).take()};
}

}  // namespace

GatherTree::GatherTree(Switchboard& board, Calls& calls, int rank, int size)
    : board_(board), calls_(calls), rank_(rank), place_(rank, size) {
  for (const int neighbour : place_.neighbours()) neighbours_[neighbour] = {};
}

void GatherTree::connect(const Roster& roster, const Fault& fault) {
  Lock lock(mutex_);
  roster_ = &roster;
  if (place_.parent) {
    const LineId line = neighbours_[*place_.parent].line = calls_.dial(roster.members[*place_.parent]);
    board_.send(line, {MessageKind::Attach});
    catch_up(line);
  }
  flood_disconnects();
  const auto is_settled = [](const auto& entry) { return entry.second.line != 0 || entry.second.disconnect_reason; };
  const auto all_settled = [&] { return std::ranges::all_of(neighbours_, is_settled); };
  if (wait_until(changed_, lock, board_, fault, Clock::now() + kProbeAfter, all_settled)) return;

  for (const auto& entry : neighbours_) {
    if (is_settled(entry)) continue;
    const LineId probe = calls_.dial(roster.members[entry.first]);
    probes_[probe] = entry.first;
    board_.send(probe, {MessageKind::LookUp});  // Nobody publishes the empty key, so this only holds the line open.
  }
  wait_until(changed_, lock, board_, fault, kNever, all_settled);
  for (const auto& [probe, child] : std::exchange(probes_, {})) board_.hang_up(probe);
}

std::vector<Bytes> GatherTree::all_gather(const Bytes& mine, const Fault& fault) {
  Lock lock(mutex_);
  const Round round = next_round_++;
  failures_.erase(failures_.begin(), failures_.lower_bound(round));
  try {
    return decode_pieces(exchange(round, Writer().bytes(mine).take(), lock, fault), roster_->members.size());
  } catch (...) {
    flood(round, blame(roster_->members[rank_], current_error()), 0);
    throw;
  }
}

void GatherTree::abandon(const Error& error) {
  const Lock lock(mutex_);
  flood(next_round_++, blame(roster_->members[rank_], error), 0);
}

void GatherTree::leave() {
  const Lock lock(mutex_);
  flood({next_round_, {ncclRemoteError, describe(roster_->members[rank_], DisconnectReason::Closed)}}, 0);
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
  for (const int child : place_.children)
    while (!board_.is_flushed(neighbours_[child].line)) {
      fault.check();
      changed_.wait_for(lock, 1ms);
    }
  return gathered;
}

Bytes GatherTree::receive(int from, Round round, Lock& lock, const Fault& fault) {
  Neighbour& neighbour = neighbours_[from];
  wait_until(changed_, lock, board_, fault, kNever, [&] {
    if (neighbour.received.contains(round)) return true;
    for (const Loss& loss : losses_)
      if (loss.first <= round) flood(round, loss.error, 0);
    if (failures_.contains(round)) throw Error(failures_.at(round));
    return false;
  });
  neighbour.received.erase(neighbour.received.begin(), neighbour.received.find(round));
  return std::exchange(neighbour.received[round], {});
}

void GatherTree::send(int to, Round round, const Bytes& bytes) {
  board_.send(neighbours_[to].line, {MessageKind::Gathered, Writer().plain(round).raw(bytes).take()});
}

void GatherTree::flood(Round round, const Error& error, LineId source) {
  if (!failures_.emplace(round, error).second) return;
  for (const auto& [rank, neighbour] : neighbours_)
    if (neighbour.line != source) board_.send(neighbour.line, notice(MessageKind::Failed, round, error));
}

void GatherTree::flood(const Loss& loss, LineId source) {
  if (!losses_.empty() && losses_.back().first <= loss.first) return;
  losses_.push_back(loss);
  for (const auto& [rank, neighbour] : neighbours_)
    if (neighbour.line != source) board_.send(neighbour.line, notice(MessageKind::Lost, loss.first, loss.error));
}

void GatherTree::flood_disconnects() {
  if (roster_ == nullptr) return;
  for (const auto& [rank, neighbour] : neighbours_)
    if (neighbour.disconnect_reason)
      flood({neighbour.finished, {ncclRemoteError, describe(roster_->members[rank], *neighbour.disconnect_reason)}}, 0);
}

void GatherTree::catch_up(LineId line) {
  for (const auto& [round, error] : failures_) board_.send(line, notice(MessageKind::Failed, round, error));
  for (const Loss& loss : losses_) board_.send(line, notice(MessageKind::Lost, loss.first, loss.error));
}

GatherTree::Neighbour* GatherTree::on_line(LineId line) {
  for (auto& [rank, neighbour] : neighbours_)
    if (neighbour.line == line) return &neighbour;
  return nullptr;
}

void GatherTree::on_attach(LineId line, int from) {
  const Lock lock(mutex_);
  Reader::require(from > rank_ && neighbours_.contains(from) && neighbours_[from].line == 0);
  neighbours_[from] = {line};
  catch_up(line);
  changed_.notify_all();
}

void GatherTree::on_message(LineId line, const Message& message) {
  Reader reader(message.body);
  const auto round = reader.plain<Round>();
  {
    const Lock lock(mutex_);
    Neighbour* const neighbour = on_line(line);
    Reader::require(neighbour != nullptr);
    if (message.kind == MessageKind::Failed) {
      flood(round, reader.error(), line);
    } else if (message.kind == MessageKind::Lost) {
      flood({round, reader.error()}, line);
    } else {
      Reader::require(message.kind == MessageKind::Gathered);
      neighbour->received[round] = reader.rest();
      if (place_.parent && neighbour == &neighbours_[*place_.parent]) neighbour->finished = round + 1;
    }
  }
  changed_.notify_all();
}

void GatherTree::on_end(LineId line, int error) {
  const Lock lock(mutex_);
  Neighbour* neighbour = on_line(line);
  if (const auto probe = probes_.find(line); probe != probes_.end() && neighbours_[probe->second].line == 0)
    neighbour = &neighbours_[probe->second];
  if (neighbour == nullptr) return;
  neighbour->disconnect_reason = disconnect_reason_of(error);
  flood_disconnects();
  changed_.notify_all();
}

}  // namespace tutti
