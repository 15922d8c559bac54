#include "watchdog/conversations.hpp"

#include <algorithm>

#include "base/log.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

constexpr auto kQueryInterval = 100ms;
constexpr auto kPromptAnswer = 500ms;
constexpr auto kIdleLine = 1s;
/// An answer this late may come from a rank that has since made half a History::kPeriod of calls.
constexpr auto kStaleAnswer = 2s;
/// A host that was silent may come back, and must not then be blamed for a wait.
constexpr auto kSilenceHolds = 3s;
constexpr auto kProbePatience = 500ms;
/// Beyond those to neighbours.
constexpr std::size_t kSpareLinesKept = 8;
constexpr std::size_t kMaxRecentQueries = 16;

}  // namespace

void Conversations::want(int rank) { want_within(rank, kStaleAnswer); }

void Conversations::probe(int rank) { want_within(rank, kProbePatience); }

void Conversations::want_within(int rank, Clock::duration patience) {
  Peer& peer = peers_[rank];
  peer.patience = std::min(peer.patience, patience);
  peer.next_patience = std::min(peer.next_patience, patience);
  if (peer.verdict != DisconnectReason::Closed && !std::exchange(peer.queued, true)) queue_.push_back(rank);
}

void Conversations::want_now(int rank) {
  if (!peers_[rank].awaits_answer) peers_[rank].asked_at = {};
  want_within(rank, {});
}

void Conversations::send_queries(Clock::time_point now, const std::function<Query(int rank)>& query_for) {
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

AsyncRpc& Conversations::rpc_for(int rank) {
  if (const auto line = lines_.find(rank); line != lines_.end()) return *line->second;
  const Peer& peer = peers_[rank];
  if (peer.next_patience == Clock::duration::zero() || peer.last_disconnect || control_.is_overlay_neighbour(rank))
    return *lines_.emplace(rank, control_.open_rpc(rank)).first->second;
  return *routed_.insert_or_assign(rank, control_.open_overlay_rpc(rank)).first->second;
}

bool Conversations::try_to_ask(int rank, Clock::time_point now, const std::function<Query(int rank)>& query_for) {
  Peer& peer = peers_[rank];
  if (peer.awaits_answer || now < peer.asked_at + kQueryInterval) return false;
  peer.asked_at = now;
  try {
    rpc_for(rank).ask(Topic::Watchdog, encode(query_for(rank)));
  } catch (const Error& error) {
    log::alert_once(text("dead peers and mismatched calls go unnoticed while this lasts: {}", error.what()));
    return false;
  }
  peer.patience = std::exchange(peer.next_patience, Clock::duration::max());
  peer.queued = false;
  peer.awaits_answer = true;
  return true;
}

std::vector<Conversations::Answer> Conversations::collect_answers(Clock::time_point now) {
  std::vector<Answer> answers;
  std::erase_if(routed_,
                [&](const auto& entry) { return !listen_to_overlay(entry.first, *entry.second, now, answers); });
  std::erase_if(lines_, [&](const auto& entry) { return !listen(entry.first, *entry.second, now, answers); });
  std::size_t spare = 0;
  std::erase_if(lines_, [&](const auto& entry) {
    const Peer& peer = peers_[entry.first];
    if (peer.awaits_answer || control_.is_overlay_neighbour(entry.first)) return false;
    return now - peer.asked_at >= kIdleLine || ++spare > kSpareLinesKept;
  });
  return answers;
}

bool Conversations::listen(int rank, AsyncRpc& line, Clock::time_point now, std::vector<Answer>& answers) {
  take_answer(rank, line, now, answers);
  const std::optional<DisconnectReason> reason = line.disconnect_reason();
  if (reason) on_disconnect(rank, *reason, now);
  return !reason;
}

bool Conversations::listen_to_overlay(int rank, AsyncRpc& rpc, Clock::time_point now, std::vector<Answer>& answers) {
  take_answer(rank, rpc, now, answers);
  Peer& peer = peers_[rank];
  if (peer.awaits_answer && now - peer.asked_at >= peer.patience) {
    peer.awaits_answer = false;
    want_now(rank);
  }
  return peer.awaits_answer;
}

void Conversations::take_answer(int rank, AsyncRpc& rpc, Clock::time_point now, std::vector<Answer>& answers) {
  const std::optional<Bytes> bytes = rpc.answer();
  if (!bytes) return;
  Status status = decode_status(*bytes);
  Peer& peer = peers_[rank];
  peer = {.asked_at = peer.asked_at,
          .next_patience = peer.next_patience,
          .queued = peer.queued,
          .standing = status.standing};
  if (now - peer.asked_at > kStaleAnswer)
    want(rank);
  else
    answers.push_back({rank, std::move(status)});
}

void Conversations::on_disconnect(int rank, DisconnectReason reason, Clock::time_point now) {
  Peer& peer = peers_[rank];
  const bool was_asked = std::exchange(peer.awaits_answer, false);
  if (!was_asked && reason != DisconnectReason::Closed) return;  // An outage while nobody was awaited proves nothing.
  const std::optional<DisconnectReason> before = std::exchange(peer.last_disconnect, reason);
  if (!before || now > peer.failing_since + heartbeat_ + kSilenceHolds) peer.failing_since = now;

  if (reason == DisconnectReason::Closed && before == DisconnectReason::Closed) {
    peer.verdict = reason;
    peer.verdict_until = Clock::time_point::max();
  } else if (reason == DisconnectReason::Closed) {
    // A live peer may have dropped the line after an outage, so only a new one that closes too is proof.
    if (was_asked) want_now(rank);
  } else if (reason == DisconnectReason::Silent || now - peer.failing_since >= heartbeat_) {
    peer.verdict = reason;
    peer.verdict_until = now + kSilenceHolds;
  }
}

std::size_t Conversations::recent_queries(Clock::time_point now) const {
  const auto is_recent = [&](const auto& entry) {
    const Peer& peer = peers_.at(entry.first);
    return peer.awaits_answer && now - peer.asked_at < kPromptAnswer;
  };
  return static_cast<std::size_t>(std::ranges::count_if(lines_, is_recent) + std::ranges::count_if(routed_, is_recent));
}

bool Conversations::expects_answer(Clock::time_point now) const { return recent_queries(now) > 0; }

bool Conversations::has_only_revoked(int rank, Clock::time_point now) const {
  const auto found = peers_.find(rank);
  return found != peers_.end() && found->second.standing == Standing::Stopped && now >= found->second.verdict_until;
}

std::optional<std::string> Conversations::departure(int rank, Clock::time_point now) const {
  const auto found = peers_.find(rank);
  if (found == peers_.end()) return std::nullopt;
  const Peer& peer = found->second;
  if (peer.standing == Standing::Stopped || peer.standing == Standing::Aborted)
    return text("{} has aborted or revoked its communicator", control_.describe(rank));
  if (peer.standing == Standing::Left) return control_.describe(rank, DisconnectReason::Closed);
  if (peer.verdict && now < peer.verdict_until) return control_.describe(rank, *peer.verdict);
  return std::nullopt;
}

}  // namespace tutti
