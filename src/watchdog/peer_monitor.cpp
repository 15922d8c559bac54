#include "watchdog/peer_monitor.hpp"

#include <algorithm>

#include "base/log.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

constexpr auto kQueryInterval = 100ms;
constexpr auto kPromptProbe = 500ms;
constexpr auto kIdleConnection = 1s;
/// An answer this late may come from a rank that has since made half a History::kPeriod of calls.
constexpr auto kStaleAnswer = 2s;
/// A host that was silent may come back, and must not then be blamed for a wait.
constexpr auto kSilenceHolds = 3s;
constexpr auto kProbeTimeout = 500ms;
/// Beyond those to neighbours.
constexpr std::size_t kSpareConnectionsKept = 8;
constexpr std::size_t kMaxRecentQueries = 16;

}  // namespace

void PeerMonitor::queue_query(int rank) { queue_with_timeout(rank, kStaleAnswer); }

void PeerMonitor::queue_probe(int rank) { queue_with_timeout(rank, kProbeTimeout); }

void PeerMonitor::queue_with_timeout(int rank, Clock::duration overlay_timeout) {
  Peer& peer = peers_[rank];
  peer.overlay_timeout = std::min(peer.overlay_timeout, overlay_timeout);
  peer.next_overlay_timeout = std::min(peer.next_overlay_timeout, overlay_timeout);
  if (peer.confirmed_disconnect != DisconnectReason::Closed && !std::exchange(peer.queued, true))
    queue_.push_back(rank);
}

void PeerMonitor::queue_urgent_query(int rank) {
  if (!peers_[rank].awaits_answer) peers_[rank].asked_at = {};
  queue_with_timeout(rank, {});
}

void PeerMonitor::send_queries(Clock::time_point now, const std::function<Query(int rank)>& query_for) {
  std::size_t recent = recent_queries(now);
  for (std::size_t left = queue_.size(); left > 0 && recent < kMaxRecentQueries; --left) {
    const int rank = queue_.front();
    queue_.pop_front();
    if (try_to_ask(rank, now, query_for))
      ++recent;
    else
      queue_.push_back(rank);
  }
}

AsyncRpc& PeerMonitor::rpc_for(int rank) {
  if (const auto connection = connections_.find(rank); connection != connections_.end()) return *connection->second;
  const Peer& peer = peers_[rank];
  if (peer.next_overlay_timeout == Clock::duration::zero() || peer.last_disconnect ||
      control_.is_overlay_neighbour(rank))
    return *connections_.emplace(rank, control_.open_rpc(rank)).first->second;
  return *routed_.insert_or_assign(rank, control_.open_overlay_rpc(rank)).first->second;
}

bool PeerMonitor::try_to_ask(int rank, Clock::time_point now, const std::function<Query(int rank)>& query_for) {
  Peer& peer = peers_[rank];
  if (peer.awaits_answer || now < peer.asked_at + kQueryInterval) return false;
  peer.asked_at = now;
  try {
    rpc_for(rank).ask(Topic::Watchdog, encode(query_for(rank)));
  } catch (const Error& error) {
    log::alert_once(text("dead peers and mismatched calls go unnoticed while this lasts: {}", error.what()));
    return false;
  }
  peer.overlay_timeout = std::exchange(peer.next_overlay_timeout, Clock::duration::max());
  peer.queued = false;
  peer.awaits_answer = true;
  return true;
}

std::vector<PeerMonitor::Answer> PeerMonitor::collect_answers(Clock::time_point now) {
  std::vector<Answer> answers;
  std::erase_if(routed_, [&](const auto& entry) { return !poll_overlay(entry.first, *entry.second, now, answers); });
  std::erase_if(connections_,
                [&](const auto& entry) { return !poll_connection(entry.first, *entry.second, now, answers); });
  std::size_t spare = 0;
  std::erase_if(connections_, [&](const auto& entry) {
    const Peer& peer = peers_[entry.first];
    if (peer.awaits_answer || control_.is_overlay_neighbour(entry.first)) return false;
    return now - peer.asked_at >= kIdleConnection || ++spare > kSpareConnectionsKept;
  });
  return answers;
}

bool PeerMonitor::poll_connection(int rank, AsyncRpc& connection, Clock::time_point now, std::vector<Answer>& answers) {
  take_answer(rank, connection, now, answers);
  const std::optional<DisconnectReason> reason = connection.disconnect_reason();
  if (reason) on_disconnect(rank, *reason, now);
  return !reason;
}

bool PeerMonitor::poll_overlay(int rank, AsyncRpc& rpc, Clock::time_point now, std::vector<Answer>& answers) {
  take_answer(rank, rpc, now, answers);
  Peer& peer = peers_[rank];
  if (peer.awaits_answer && now - peer.asked_at >= peer.overlay_timeout) {
    peer.awaits_answer = false;
    queue_urgent_query(rank);
  }
  return peer.awaits_answer;
}

void PeerMonitor::take_answer(int rank, AsyncRpc& rpc, Clock::time_point now, std::vector<Answer>& answers) {
  const std::optional<Bytes> bytes = rpc.answer();
  if (!bytes) return;
  Status status = decode_status(*bytes);
  Peer& peer = peers_[rank];
  peer = {.asked_at = peer.asked_at,
          .next_overlay_timeout = peer.next_overlay_timeout,
          .queued = peer.queued,
          .state = status.state};
  if (now - peer.asked_at > kStaleAnswer)
    queue_query(rank);
  else
    answers.push_back({rank, std::move(status)});
}

void PeerMonitor::on_disconnect(int rank, DisconnectReason reason, Clock::time_point now) {
  Peer& peer = peers_[rank];
  const bool was_asked = std::exchange(peer.awaits_answer, false);
  if (!was_asked && reason != DisconnectReason::Closed) return;  // An outage while nobody was awaited proves nothing.
  const std::optional<DisconnectReason> before = std::exchange(peer.last_disconnect, reason);
  if (reason != DisconnectReason::Closed) {
    peer.confirmed_disconnect = reason;
    peer.confirmed_until = now + kSilenceHolds;
  } else if (before == DisconnectReason::Closed) {
    peer.confirmed_disconnect = reason;
    peer.confirmed_until = Clock::time_point::max();
  } else if (was_asked) {
    queue_urgent_query(rank);  // A firewall may have refused one connection, so only a second is proof.
  }
}

std::size_t PeerMonitor::recent_queries(Clock::time_point now) const {
  const auto is_recent = [&](const auto& entry) {
    const Peer& peer = peers_.at(entry.first);
    return peer.awaits_answer && now - peer.asked_at < kPromptProbe;
  };
  return static_cast<std::size_t>(std::ranges::count_if(connections_, is_recent) +
                                  std::ranges::count_if(routed_, is_recent));
}

bool PeerMonitor::expects_answer(Clock::time_point now) const { return recent_queries(now) > 0; }

bool PeerMonitor::has_only_revoked(int rank, Clock::time_point now) const {
  const auto found = peers_.find(rank);
  return found != peers_.end() && found->second.state == RankState::Stopped && now >= found->second.confirmed_until;
}

std::optional<std::string> PeerMonitor::departure(int rank, Clock::time_point now) const {
  const auto found = peers_.find(rank);
  if (found == peers_.end()) return std::nullopt;
  const Peer& peer = found->second;
  if (peer.state == RankState::Stopped || peer.state == RankState::Aborted)
    return text("{} has aborted or revoked its communicator", control_.describe(rank));
  if (peer.state == RankState::Left) return control_.describe(rank, DisconnectReason::Closed);
  if (peer.confirmed_disconnect && now < peer.confirmed_until)
    return control_.describe(rank, *peer.confirmed_disconnect);
  return std::nullopt;
}

}  // namespace tutti
