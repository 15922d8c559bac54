#include "watchdog/stall.hpp"

#include <algorithm>

#include "protocols/call.hpp"
#include "transport/bootstrap/roster.hpp"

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

void WaitLimits::rate(Clock::duration waited, Lateness& lateness) const {
  lateness.near_stall = is_near(waited, stall);
  lateness.near_timeout = timeout && is_near(waited, *timeout);
}

std::string WaitLimits::warning(const std::string& findings) const {
  const bool is_limited = timeout && timeout_setting == kTimeoutSetting;
  return text("stalled. {}. Still waiting{}", findings,
              is_limited ? "" : "; set TUTTI_TIMEOUT_SECONDS to make it an error");
}

Error WaitLimits::error(const std::string& findings) const {
  return {ncclRemoteError, text("{} has passed. {}", timeout_setting, findings)};
}

std::string describe_missing(const Control& control, const std::vector<int>& ranks) {
  const std::string first = control.describe(ranks.front());
  return ranks.size() == 1 ? first : text("{} and {}", first, describe_ranks({ranks.begin() + 1, ranks.end()}));
}

StallWatch::StallWatch(const Settings& settings, const Control& control, const Ledger& ledger, const Waits& waits,
                       Conversations& peers)
    : limits_(settings), control_(control), ledger_(ledger), waits_(waits), peers_(peers) {}

std::optional<std::string> StallWatch::look(Clock::time_point now) {
  if (std::exchange(wait_began_, waits_.since()) != waits_.since()) {
    lateness_ = {};
    survey_.reset();
  }
  if (!wait_began_ || !waits_.is_fresh()) return std::nullopt;
  const Clock::duration waited = now - *wait_began_;
  limits_.rate(waited, lateness_);

  const bool timed_out = limits_.has_timed_out(waited);
  if (!survey_ && now >= next_survey_ && (timed_out || (waited >= limits_.stall && !lateness_.stall_reported))) {
    survey_ = {timed_out, now};
    if (control_.rank() > 0) peers_.want_now(control_.rank() - 1);
  }
  if (!survey_ || !is_complete(now)) return std::nullopt;

  const std::string findings = report(waited, now);
  if (survey_->for_timeout) throw limits_.error(findings);
  survey_.reset();
  lateness_.stall_reported = true;
  return limits_.warning(findings);
}

void StallWatch::on_status(int rank, const Status& status, Clock::time_point now) {
  if (!survey_) return;
  const Lateness& theirs = status.lateness;
  if (!survey_->for_timeout && theirs.stall_reported) {
    lateness_.stall_reported = true;
    survey_.reset();
  } else if (rank < control_.rank() && (survey_->for_timeout ? theirs.near_timeout : theirs.near_stall)) {
    next_survey_ = now + kAskAgainAfter;
    survey_.reset();
  } else if (survey_->replies.insert_or_assign(rank, Reply{status.last_call, status.collectives.calls_made}).second) {
    survey_->progress_at = now;
  }
}

bool StallWatch::is_complete(Clock::time_point now) {
  const int self = control_.rank();
  const int size = control_.size();
  if (survey_->asked_all)
    return std::ssize(survey_->replies) == size - 1 || now > survey_->progress_at + kEveryoneAnswers;
  if (self > 0 && !survey_->replies.contains(self - 1) && now < survey_->progress_at + kNeighbourAnswers) return false;
  for (int distance = 1; distance < size; ++distance) peers_.want_now((self - distance + size) % size);
  survey_->asked_all = true;
  survey_->progress_at = now;
  return false;
}

std::vector<int> StallWatch::missing_ranks(Clock::time_point now) const {
  if (!ledger_.last_call()) return waits_.awaited_ranks();
  const Signature& call = ledger_.last_call()->signature;
  // A rank that only gives need not wait for the others to call, so its wait may have another cause.
  const bool only_gives = call.peer == control_.rank() ? from_root(call.kind) : to_root(call.kind);
  if (is_transfer(call.kind) || only_gives) return waits_.awaited_ranks();
  std::vector<int> missing;
  for (int rank = 0; rank < control_.size(); ++rank) {
    const auto reply = survey_->replies.find(rank);
    const bool has_called =
        reply != survey_->replies.end() && reply->second.collectives_made >= ledger_.collectives().range().end;
    // A rank that only gave may have left since. One that is gone and still awaited is an error, not a stall.
    if (rank != control_.rank() && !has_called && !peers_.departure(rank, now)) missing.push_back(rank);
  }
  if (from_root(call.kind) && std::ranges::binary_search(missing, call.peer)) return {call.peer};
  return missing.empty() ? waits_.awaited_ranks() : missing;
}

std::string StallWatch::last_calls(Clock::time_point now) const {
  const auto tell = [](const std::optional<NumberedCall>& call) { return call ? describe(*call) : "no call yet"; };
  std::map<std::string, std::vector<int>> ranks_by_state;
  for (int rank = 0; rank < control_.size(); ++rank) {
    std::string state = "no answer, so stopped or cut off";
    if (rank == control_.rank())
      state = tell(ledger_.last_call());
    else if (peers_.departure(rank, now))
      state = "gone";
    else if (const auto reply = survey_->replies.find(rank); reply != survey_->replies.end())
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

std::string StallWatch::report(Clock::duration waited, Clock::time_point now) const {
  return text("Missing: {}, awaited for {:.0f} s by {}. Last calls: {}", describe_missing(control_, missing_ranks(now)),
              std::chrono::duration<double>(waited).count(), waits_.describe_waiter(), last_calls(now));
}

}  // namespace tutti
