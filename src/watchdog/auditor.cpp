#include "watchdog/auditor.hpp"

#include <algorithm>

#include "protocols/names.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

/// A peer that makes the call later than this does the checking itself.
constexpr auto kKeepAskingFor = 2s;
constexpr auto kSearchAfter = 300ms;
constexpr int kSearchStep = 16;
constexpr auto kWaitForDetails = 700ms;

constexpr std::string_view kSameCalls = "All ranks must make the same calls in the same order";

std::string_view advice_for(const Difference& difference) {
  if (is_transfer(difference.mine.kind)) return "A send and its receive must have the same size in bytes";
  if (difference.mine.direct == difference.theirs.direct) return kSameCalls;
  return "All ranks must make the same calls in the same order, and use symmetric windows in the same ones";
}

}  // namespace

int Auditor::predecessor(int distance) const {
  return (control_.rank() - distance + control_.size()) % control_.size();
}

void Auditor::plan(Clock::time_point now) {
  if (suspicion_ && now > suspicion_->until)
    fail(ncclInvalidUsage, "{} and {} disagreed on a call between #{} and #{}. {}", control_.describe(control_.rank()),
         control_.describe(suspicion_->rank), suspicion_->range.begin + 1, suspicion_->range.end, kSameCalls);
  if (std::exchange(calls_seen_, ledger_.calls_read()) != ledger_.calls_read()) last_call_at_ = now;
  plan_collectives(now);
  if (now > last_call_at_ + kKeepAskingFor) return;
  if (checked_[predecessor(1)].collectives < ledger_.collectives().range().end) peers_.want(predecessor(1));
  for (const auto& [rank, history] : ledger_.receives())
    if (rank < control_.size() && checked_[rank].receives < history.range().end) peers_.want(rank);
}

void Auditor::plan_last_queries() {
  for (const int rank : {predecessor(1), predecessor(control_.size() - 1)})
    if (checked_[rank].collectives < ledger_.collectives().range().end) peers_.want_now(rank);
}

void Auditor::plan_collectives(Clock::time_point now) {
  const std::uint64_t made = ledger_.collectives().range().end;
  const int last = control_.size() - 1;
  bool is_covered = false;
  for (int distance = 1; distance <= reach_ && !is_covered; ++distance)
    is_covered = checked_[predecessor(distance)].collectives >= target_;

  if (is_covered || (reach_ == last && made > target_)) {
    target_ = made;
    target_since_ = now;
    reach_ = 1;
  } else if (now > target_since_ + kSearchAfter) {
    const int reach = std::min(last, reach_ + std::min(reach_, kSearchStep));
    while (reach_ < reach) peers_.want(predecessor(++reach_));
  }
}

Query Auditor::query_for(int rank) {
  const auto unchecked = [](const History& history, std::uint64_t checked) {
    return CallRange{std::max(checked, history.range().begin), history.range().end};
  };
  return {unchecked(ledger_.collectives(), checked_[rank].collectives),
          unchecked(ledger_.receives_from(rank), checked_[rank].receives), suspicion_ && suspicion_->rank == rank};
}

void Auditor::on_status(int rank, const Status& status, Clock::time_point now) {
  check(rank, ledger_.collectives(), status.collectives, checked_[rank].collectives, now);
  check(rank, ledger_.receives_from(rank), status.sends, checked_[rank].receives, now);
}

void Auditor::check(int rank, const History& mine, const Evidence& theirs, std::uint64_t& checked,
                    Clock::time_point now) {
  if (const std::optional<Difference> difference = mine.first_difference(theirs)) fail_for(rank, *difference);
  if (mine.may_agree(theirs)) {
    checked = std::max(checked, theirs.range.end);
  } else if (!suspicion_) {
    suspicion_ = {rank, theirs.range, now + kWaitForDetails};
    peers_.want_now(rank);
  }
}

void Auditor::fail_for(int rank, const Difference& difference) const {
  const auto tell = [this](int caller, const Signature& call) {
    return text("{} called {}{}", control_.describe(caller), describe(call),
                call.direct ? " on symmetric windows" : "");
  };
  std::string first = tell(control_.rank(), difference.mine);
  std::string second = tell(rank, difference.theirs);
  if (rank < control_.rank()) std::swap(first, second);
  fail(ncclInvalidUsage, "call #{}{}: {} but {}. {}", difference.number + 1,
       is_transfer(difference.mine.kind) ? " between two ranks" : "", first, second, advice_for(difference));
}

}  // namespace tutti
