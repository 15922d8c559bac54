#include "comm/watchdog/conversations.hpp"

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
constexpr std::size_t kLinesKept = 8;
constexpr std::size_t kMaxRecentQueries = 16;

}  // namespace

void Conversations::want(int rank) {
  Peer& peer = peers_[rank];
  if (peer.verdict != Parting::Closed && !std::exchange(peer.queued, true)) queue_.push_back(rank);
}

void Conversations::want_now(int rank) {
  if (!peers_[rank].awaits_answer) peers_[rank].asked_at = {};
  want(rank);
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

bool Conversations::try_to_ask(int rank, Clock::time_point now, const std::function<Query(int rank)>& query_for) {
  Peer& peer = peers_[rank];
  if (peer.awaits_answer || now < peer.asked_at + kQueryInterval) return false;
  peer.asked_at = now;
  try {
    if (!lines_.contains(rank)) lines_.emplace(rank, control_.inquire(rank));
  } catch (const Error& error) {
    log::alert_once(text("dead peers and mismatched calls go unnoticed while this lasts: {}", error.what()));
    return false;
  }
  lines_[rank]->ask(Topic::Watchdog, encode(query_for(rank)));
  peer.queued = false;
  peer.awaits_answer = true;
  return true;
}

std::vector<Conversations::Answer> Conversations::collect_answers(Clock::time_point now) {
  std::vector<Answer> answers;
  std::erase_if(lines_, [&](const auto& entry) { return !listen(entry.first, *entry.second, now, answers); });
  return answers;
}

bool Conversations::listen(int rank, Inquiry& line, Clock::time_point now, std::vector<Answer>& answers) {
  Peer& peer = peers_[rank];
  if (const std::optional<Bytes> bytes = line.answer()) {
    Status status = decode_status(*bytes);
    peer = {.asked_at = peer.asked_at, .queued = peer.queued, .standing = status.standing};
    if (now - peer.asked_at > kStaleAnswer)
      want(rank);
    else
      answers.push_back({rank, std::move(status)});
  }
  if (const std::optional<Parting> parting = line.parting()) {
    on_parting(rank, *parting, now);
    return false;
  }
  return peer.awaits_answer || (lines_.size() <= kLinesKept && now - peer.asked_at < kIdleLine);
}

void Conversations::on_parting(int rank, Parting parting, Clock::time_point now) {
  Peer& peer = peers_[rank];
  const bool was_asked = std::exchange(peer.awaits_answer, false);
  const std::optional<Parting> before = std::exchange(peer.last_parting, parting);
  if (!before || now > peer.failing_since + heartbeat_ + kSilenceHolds) peer.failing_since = now;

  if (parting == Parting::Closed && before == Parting::Closed) {
    peer.verdict = parting;
    peer.verdict_until = Clock::time_point::max();
  } else if (parting == Parting::Closed) {
    // A live peer may have dropped the line after an outage, so only a new one that closes too is proof.
    if (was_asked) want_now(rank);
  } else if (parting == Parting::Silent || now - peer.failing_since >= heartbeat_) {
    peer.verdict = parting;
    peer.verdict_until = now + kSilenceHolds;
  }
}

std::size_t Conversations::recent_queries(Clock::time_point now) const {
  return static_cast<std::size_t>(std::ranges::count_if(lines_, [&](const auto& entry) {
    const Peer& peer = peers_.at(entry.first);
    return peer.awaits_answer && now - peer.asked_at < kPromptAnswer;
  }));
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
  if (peer.standing == Standing::Left) return control_.describe(rank, Parting::Closed);
  if (peer.verdict && now < peer.verdict_until) return control_.describe(rank, *peer.verdict);
  return std::nullopt;
}

}  // namespace tutti
