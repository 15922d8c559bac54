#include "watchdog/stall_detector.hpp"

#include <algorithm>

#include "protocols/call.hpp"
#include "transport/bootstrap/peer_table.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

constexpr auto kNeighbourAnswers = 300ms;
constexpr auto kEveryoneAnswers = 700ms;
constexpr auto kAskAgainAfter = 500ms;
constexpr std::size_t kMaxGroupsShown = 16;

bool is_near(Clock::duration waited, Clock::duration limit) { return waited >= std::max(limit - 1s, limit / 2); }

}  // namespace

WaitLimits::WaitLimits(const Settings& settings)
    : stall(from_seconds(settings.stall_seconds)),
      timeout(settings.timeout_seconds ? std::optional(from_seconds(*settings.timeout_seconds)) : std::nullopt) {}

void WaitLimits::update_status(Clock::duration waited, WaitStatus& wait_status) const {
  wait_status.near_stall = is_near(waited, stall);
  wait_status.near_timeout = timeout && is_near(waited, *timeout);
}

std::string WaitLimits::warning(const std::string& diagnosis) const {
  const bool is_limited = timeout && timeout_setting == kTimeoutSetting;
  return text("stalled. {}. Still waiting{}", diagnosis,
              is_limited ? "" : "; set TUTTI_TIMEOUT_SECONDS to make it an error");
}

Error WaitLimits::error(const std::string& diagnosis) const {
  return {ncclRemoteError, text("{} has passed. {}", timeout_setting, diagnosis)};
}

std::string describe_missing(const Control& control, const std::vector<int>& ranks) {
  const std::string first = control.describe(ranks.front());
  return ranks.size() == 1 ? first : text("{} and {}", first, describe_ranks({ranks.begin() + 1, ranks.end()}));
}

StallDetector::StallDetector(const Settings& settings, const Control& control, const FlightRecorder& recorder,
                             const WaitMonitor& waits, PeerMonitor& peers)
    : limits_(settings), control_(control), recorder_(recorder), waits_(waits), peers_(peers) {}

std::optional<std::string> StallDetector::poll(Clock::time_point now) {
  if (std::exchange(wait_began_, waits_.since()) != waits_.since()) {
    wait_status_ = {};
    status_round_.reset();
  }
  if (!wait_began_ || !waits_.is_fresh()) return std::nullopt;
  const Clock::duration waited = now - *wait_began_;
  limits_.update_status(waited, wait_status_);

  const bool timed_out = limits_.has_timed_out(waited);
  if (!status_round_ && now >= next_status_round_ &&
      (timed_out || (waited >= limits_.stall && !wait_status_.stall_reported))) {
    status_round_ = {timed_out, now};
    if (control_.rank() > 0) peers_.queue_urgent_query(control_.rank() - 1);
  }
  if (!status_round_ || !is_complete(now)) return std::nullopt;

  const std::string diagnosis = report(waited, now);
  if (status_round_->for_timeout) throw limits_.error(diagnosis);
  status_round_.reset();
  wait_status_.stall_reported = true;
  return limits_.warning(diagnosis);
}

void StallDetector::on_status(int rank, const Status& status, Clock::time_point now) {
  if (!status_round_) return;
  const WaitStatus& theirs = status.wait_status;
  if (!status_round_->for_timeout && theirs.stall_reported) {
    wait_status_.stall_reported = true;
    status_round_.reset();
  } else if (rank < control_.rank() && (status_round_->for_timeout ? theirs.near_timeout : theirs.near_stall)) {
    next_status_round_ = now + kAskAgainAfter;
    status_round_.reset();
  } else if (status_round_->replies.insert_or_assign(rank, Reply{status.last_call, status.collectives.calls_made})
                 .second) {
    status_round_->progress_at = now;
  }
}

bool StallDetector::is_complete(Clock::time_point now) {
  const int self = control_.rank();
  const int size = control_.size();
  if (status_round_->asked_all)
    return std::ssize(status_round_->replies) == size - 1 || now > status_round_->progress_at + kEveryoneAnswers;
  if (self > 0 && !status_round_->replies.contains(self - 1) && now < status_round_->progress_at + kNeighbourAnswers)
    return false;
  for (int distance = 1; distance < size; ++distance) peers_.queue_urgent_query((self - distance + size) % size);
  status_round_->asked_all = true;
  status_round_->progress_at = now;
  return false;
}

std::vector<int> StallDetector::missing_ranks(Clock::time_point now) const {
  if (!recorder_.last_call()) return waits_.awaited_ranks();
  const Signature& call = recorder_.last_call()->signature;
  // A rank that only gives need not wait for the others to call, so its wait may have another cause.
  const bool only_gives = call.peer == control_.rank() ? from_root(call.kind) : to_root(call.kind);
  if (is_transfer(call.kind) || only_gives) return waits_.awaited_ranks();
  std::vector<int> missing;
  for (int rank = 0; rank < control_.size(); ++rank) {
    const auto reply = status_round_->replies.find(rank);
    const bool has_called =
        reply != status_round_->replies.end() && reply->second.collectives_made >= recorder_.collectives().range().end;
    // A rank that only gave may have left since. One that is gone and still awaited is an error, not a stall.
    if (rank != control_.rank() && !has_called && !peers_.departure(rank, now)) missing.push_back(rank);
  }
  if (from_root(call.kind) && std::ranges::binary_search(missing, call.peer)) return {call.peer};
  return missing.empty() ? waits_.awaited_ranks() : missing;
}

std::string StallDetector::last_calls(Clock::time_point now) const {
  const auto tell = [](const std::optional<NumberedCall>& call) { return call ? describe(*call) : "no call yet"; };
  std::map<std::string, std::vector<int>> ranks_by_state;
  for (int rank = 0; rank < control_.size(); ++rank) {
    std::string state = "no answer, so stopped or cut off";
    if (rank == control_.rank())
      state = tell(recorder_.last_call());
    else if (peers_.departure(rank, now))
      state = "gone";
    else if (const auto reply = status_round_->replies.find(rank); reply != status_round_->replies.end())
      state = tell(reply->second.last_call);
    ranks_by_state[state].push_back(rank);
  }
  std::map<int, std::string> groups;
  for (const auto& [state, ranks] : ranks_by_state) groups[ranks[0]] = text("{}: {}", describe_ranks(ranks), state);
  std::string list;
  std::size_t shown = 0;
  for (const auto& [lowest, group] : groups) {
    if (shown++ == kMaxGroupsShown) return text("{}; and {} more", list, groups.size() - kMaxGroupsShown);
    list += text("{}{}", list.empty() ? "" : "; ", group);
  }
  return list;
}

std::string StallDetector::report(Clock::duration waited, Clock::time_point now) const {
  return text("Missing: {}, awaited for {:.0f} s by {}. Last calls: {}", describe_missing(control_, missing_ranks(now)),
              std::chrono::duration<double>(waited).count(), waits_.describe_waiter(), last_calls(now));
}

}  // namespace tutti
