#include "watchdog/roll_call.hpp"

#include <algorithm>

#include "transport/bootstrap/roster.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;
using Stage = HostCall::Stage;

/// Most calls are shorter, and cost no traffic.
constexpr auto kAskAfter = 200ms;
constexpr auto kFirstLookWithin = 400ms;
constexpr auto kAnswerHolds = 1s;
constexpr auto kEveryoneAnswers = 700ms;
constexpr auto kSurveyAgainAfter = 2s;

}  // namespace

RollCall::RollCall(HostCall call, bool needs_running_peers, const Settings& settings, const Control& control,
                   Conversations& peers)
    : call_(std::move(call)),
      needs_running_peers_(needs_running_peers),
      limits_(settings),
      control_(control),
      peers_(peers),
      place_(static_cast<int>(std::ranges::lower_bound(call_.ranks, control.rank()) - call_.ranks.begin())),
      looks_for_deaths_(call_.stage != Stage::Gather) {
  if (const Clock::duration init = from_seconds(settings.init_seconds);
      call_.stage == Stage::Rendezvous && !limits_.has_timed_out(init)) {
    limits_.timeout = init;
    limits_.timeout_setting = "TUTTI_INIT_SECONDS";
  }
}

void RollCall::leave_rendezvous() {
  call_.stage = Stage::Gather;
  looks_for_deaths_ = false;
}

void RollCall::look_for_deaths() { is_asking_ = looks_for_deaths_ = true; }

std::optional<std::string> RollCall::look(Clock::time_point now) {
  if (!began_) began_ = now - std::min<Clock::duration>(Clock::now() - really_began_, kFirstLookWithin);
  const Clock::duration waited = now - *began_;
  is_asking_ |= waited >= kAskAfter;
  if (!is_asking_) return std::nullopt;

  const Lateness lower = watch_predecessors(now);
  limits_.rate(waited, lateness_);
  lateness_.near_stall |= lower.near_stall;
  lateness_.near_timeout |= lower.near_timeout;
  const bool times_out = limits_.has_timed_out(waited) && !lower.near_timeout;
  const bool stalls = waited >= limits_.stall && !lower.near_stall && !lateness_.stall_reported;
  if (!times_out && !stalls) survey_.reset();
  if ((!times_out && !stalls) || now < next_survey_ || !survey(now)) return std::nullopt;

  const std::optional<std::string> found = findings(waited);
  survey_.reset();
  if (!found) {
    next_survey_ = now + kSurveyAgainAfter;  // All are at work, which may take any time.
    return std::nullopt;
  }
  if (!stalls) throw limits_.error(*found);
  lateness_.stall_reported = true;
  return limits_.warning(*found);
}

void RollCall::on_answer(int rank, const Participation& participation, Clock::time_point now) {
  if (survey_ && answer_since(rank, survey_->began) == nullptr) survey_->progress_at = now;
  answers_[rank] = {participation.presence, participation.lateness, now};
}

int RollCall::predecessor(int distance) const {
  return call_.ranks[(place_ - distance + call_.ranks.size()) % call_.ranks.size()];
}

const RollCall::Answer* RollCall::answer_since(int rank, Clock::time_point since) const {
  const auto found = answers_.find(rank);
  return found != answers_.end() && found->second.at >= since ? &found->second : nullptr;
}

Lateness RollCall::watch_predecessors(Clock::time_point now) {
  reach_ = std::min(2 * reach_ + 1, static_cast<int>(call_.ranks.size()) - 1);
  for (int distance = 1; distance <= reach_; ++distance) {
    const int rank = predecessor(distance);
    check_on(rank, now);
    peers_.probe(rank);
    const Answer* const answer = answer_since(rank, now - kAnswerHolds);
    if (answer == nullptr || answer->presence != Presence::Waiting) continue;
    reach_ = distance;
    return rank < control_.rank() ? answer->lateness : Lateness{};
  }
  return {};
}

void RollCall::check_on(int rank, Clock::time_point now) const {
  const std::optional<std::string> departure = peers_.departure(rank, now);
  if (!departure) return;
  const Answer* const answer = answer_since(rank, {});
  const bool is_absent = answer != nullptr && answer->presence == Presence::Absent;
  if (peers_.has_only_revoked(rank, now) ? needs_running_peers_ && is_absent : looks_for_deaths_)
    fail(ncclRemoteError, "{}. It was awaited by {}", *departure, describe_waiter());
}

/// Returns whether it is complete.
bool RollCall::survey(Clock::time_point now) {
  if (!survey_) {
    survey_ = {now, now};
    for (const int rank : call_.ranks)
      if (rank != control_.rank()) peers_.want_now(rank);
    return false;
  }
  const auto has_answered = [&](int rank) {
    return rank == control_.rank() || answer_since(rank, survey_->began) != nullptr;
  };
  return std::ranges::all_of(call_.ranks, has_answered) || now > survey_->progress_at + kEveryoneAnswers;
}

std::optional<std::string> RollCall::findings(Clock::duration waited) const {
  std::vector<int> missing, silent;
  for (const int rank : call_.ranks) {
    if (rank == control_.rank()) continue;
    const Answer* const answer = answer_since(rank, survey_->began);
    if (answer == nullptr) silent.push_back(rank);
    if (answer == nullptr || answer->presence == Presence::Absent) missing.push_back(rank);
  }
  if (missing.empty() && call_.stage != Stage::RendezvousWithNewRanks) return std::nullopt;
  return text("Missing: {}, awaited for {:.0f} s by {}{}",
              missing.empty() ? "one or more of the new ranks" : describe_missing(control_, missing),
              std::chrono::duration<double>(waited).count(), describe_waiter(),
              silent.empty() ? "" : text(". No answer from {}, so stopped or cut off", describe_ranks(silent)));
}

std::string RollCall::describe_waiter() const {
  return text("{} in {}", control_.describe(control_.rank()), call_.name);
}

}  // namespace tutti
