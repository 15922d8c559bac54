#include "watchdog/host_call_monitor.hpp"

#include <algorithm>

#include "transport/bootstrap/peer_table.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

/// Most calls are shorter, and cost no traffic.
constexpr auto kAskAfter = 200ms;
constexpr auto kFirstPollWithin = 400ms;
constexpr auto kAnswerHolds = 1s;
constexpr auto kRollCallLasts = 700ms;
constexpr auto kNextRoundAfter = 2s;

}  // namespace

HostCallMonitor::HostCallMonitor(HostCall call, bool needs_running_peers, const Settings& settings,
                                 const Control& control, PeerMonitor& peers)
    : call_(std::move(call)),
      needs_running_peers_(needs_running_peers),
      limits_(settings),
      control_(control),
      peers_(peers),
      index_(static_cast<int>(std::ranges::lower_bound(call_.ranks, control.rank()) - call_.ranks.begin())),
      looks_for_deaths_(call_.stage != HostCall::Stage::Gather) {
  if (const Clock::duration init = from_seconds(settings.init_seconds);
      call_.stage == HostCall::Stage::Rendezvous && !limits_.has_timed_out(init)) {
    limits_.timeout = init;
    limits_.timeout_setting = "TUTTI_INIT_SECONDS";
  }
}

void HostCallMonitor::leave_rendezvous() {
  call_.stage = HostCall::Stage::Gather;
  looks_for_deaths_ = false;
}

void HostCallMonitor::look_for_deaths() { is_asking_ = looks_for_deaths_ = true; }

std::optional<std::string> HostCallMonitor::poll(Clock::time_point now) {
  if (!began_) began_ = now - std::min<Clock::duration>(Clock::now() - really_began_, kFirstPollWithin);
  const Clock::duration waited = now - *began_;
  is_asking_ |= waited >= kAskAfter;
  if (!is_asking_) return std::nullopt;

  const WaitStatus lower = watch_predecessors(now);
  limits_.update_status(waited, wait_status_);
  wait_status_.near_stall |= lower.near_stall;
  wait_status_.near_timeout |= lower.near_timeout;
  const bool times_out = limits_.has_timed_out(waited) && !lower.near_timeout;
  const bool stalls = waited >= limits_.stall && !lower.near_stall && !wait_status_.stall_reported;
  if (!times_out && !stalls) status_round_.reset();
  if ((!times_out && !stalls) || now < next_status_round_ || !advance_status_round(now)) return std::nullopt;

  const std::optional<std::string> found = diagnosis(waited);
  status_round_.reset();
  if (!found) {
    next_status_round_ = now + kNextRoundAfter;  // All are at work, which may take any time.
    return std::nullopt;
  }
  if (!stalls) throw limits_.error(*found);
  wait_status_.stall_reported = true;
  return limits_.warning(*found);
}

void HostCallMonitor::on_answer(int rank, const HostCallStatus& call_status, Clock::time_point now) {
  if (status_round_ && answer_since(rank, status_round_->began) == nullptr) status_round_->progress_at = now;
  answers_[rank] = {call_status.state, call_status.wait_status, now};
}

int HostCallMonitor::predecessor(int distance) const {
  return call_.ranks[(index_ - distance + call_.ranks.size()) % call_.ranks.size()];
}

const HostCallMonitor::Answer* HostCallMonitor::answer_since(int rank, Clock::time_point since) const {
  const auto found = answers_.find(rank);
  return found != answers_.end() && found->second.at >= since ? &found->second : nullptr;
}

WaitStatus HostCallMonitor::watch_predecessors(Clock::time_point now) {
  reach_ = std::min(2 * reach_ + 1, static_cast<int>(call_.ranks.size()) - 1);
  for (int distance = 1; distance <= reach_; ++distance) {
    const int rank = predecessor(distance);
    check_on(rank, now);
    peers_.queue_probe(rank);
    const Answer* const answer = answer_since(rank, now - kAnswerHolds);
    if (answer == nullptr || answer->state != HostCallState::Waiting) continue;
    reach_ = distance;
    return rank < control_.rank() ? answer->wait_status : WaitStatus{};
  }
  return {};
}

void HostCallMonitor::check_on(int rank, Clock::time_point now) const {
  const std::optional<std::string> departure = peers_.departure(rank, now);
  if (!departure) return;
  const Answer* const answer = answer_since(rank, {});
  const bool is_absent = answer != nullptr && answer->state == HostCallState::NotCalled;
  if (peers_.has_only_revoked(rank, now) ? needs_running_peers_ && is_absent : looks_for_deaths_)
    fail(ncclRemoteError, "{}. It was awaited by {}", *departure, describe_waiter());
}

/// Returns whether it is complete.
bool HostCallMonitor::advance_status_round(Clock::time_point now) {
  if (!status_round_) {
    status_round_ = {now, now};
    for (const int rank : call_.ranks)
      if (rank != control_.rank()) peers_.queue_urgent_query(rank);
    return false;
  }
  const auto has_answered = [&](int rank) {
    return rank == control_.rank() || answer_since(rank, status_round_->began) != nullptr;
  };
  return std::ranges::all_of(call_.ranks, has_answered) || now > status_round_->progress_at + kRollCallLasts;
}

std::optional<std::string> HostCallMonitor::diagnosis(Clock::duration waited) const {
  std::vector<int> missing, silent;
  for (const int rank : call_.ranks) {
    if (rank == control_.rank()) continue;
    const Answer* const answer = answer_since(rank, status_round_->began);
    if (answer == nullptr) silent.push_back(rank);
    if (answer == nullptr || answer->state == HostCallState::NotCalled) missing.push_back(rank);
  }
  if (missing.empty() && call_.stage != HostCall::Stage::RendezvousWithNewRanks) return std::nullopt;
  return text("Missing: {}, awaited for {:.0f} s by {}{}",
              missing.empty() ? "one or more of the new ranks" : describe_missing(control_, missing),
              std::chrono::duration<double>(waited).count(), describe_waiter(),
              silent.empty() ? "" : text(". No answer from {}, so stopped or cut off", describe_ranks(silent)));
}

std::string HostCallMonitor::describe_waiter() const {
  return text("{} in {}", control_.describe(control_.rank()), call_.name);
}

}  // namespace tutti
