#include "watchdog/mismatch_detector.hpp"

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

std::string_view hint_for(const Difference& difference) {
  if (is_transfer(difference.mine.kind)) return "A send and its receive must have the same size in bytes";
  if (difference.mine.direct == difference.theirs.direct) return kSameCalls;
  return "All ranks must make the same calls in the same order, and use symmetric windows in the same ones";
}

}  // namespace

int MismatchDetector::predecessor(int distance) const {
  return (control_.rank() - distance + control_.size()) % control_.size();
}

void MismatchDetector::queue_queries(Clock::time_point now) {
  if (digest_mismatch_ && now > digest_mismatch_->until)
    fail(ncclInvalidUsage, "{} and {} disagreed on a call between #{} and #{}. {}", control_.describe(control_.rank()),
         control_.describe(digest_mismatch_->rank), digest_mismatch_->range.begin + 1, digest_mismatch_->range.end,
         kSameCalls);
  if (std::exchange(calls_seen_, recorder_.calls_read()) != recorder_.calls_read()) last_call_at_ = now;
  queue_collective_queries(now);
  if (now > last_call_at_ + kKeepAskingFor) return;
  if (checked_[predecessor(1)].collectives < recorder_.collectives().range().end) peers_.queue_query(predecessor(1));
  for (const auto& [rank, history] : recorder_.receives())
    if (rank < control_.size() && checked_[rank].receives < history.range().end) peers_.queue_query(rank);
}

void MismatchDetector::queue_last_queries() {
  for (const int rank : {predecessor(1), predecessor(control_.size() - 1)})
    if (checked_[rank].collectives < recorder_.collectives().range().end) peers_.queue_urgent_query(rank);
}

void MismatchDetector::queue_collective_queries(Clock::time_point now) {
  const std::uint64_t made = recorder_.collectives().range().end;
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
    while (reach_ < reach) peers_.queue_query(predecessor(++reach_));
  }
}

Query MismatchDetector::query_for(int rank) {
  const auto unchecked = [](const History& history, std::uint64_t checked) {
    return CallRange{std::max(checked, history.range().begin), history.range().end};
  };
  return {unchecked(recorder_.collectives(), checked_[rank].collectives),
          unchecked(recorder_.receives_from(rank), checked_[rank].receives),
          digest_mismatch_ && digest_mismatch_->rank == rank};
}

void MismatchDetector::on_status(int rank, const Status& status, Clock::time_point now) {
  check(rank, recorder_.collectives(), status.collectives, checked_[rank].collectives, now);
  check(rank, recorder_.receives_from(rank), status.sends, checked_[rank].receives, now);
}

void MismatchDetector::check(int rank, const History& mine, const HistorySummary& theirs, std::uint64_t& checked,
                             Clock::time_point now) {
  if (const std::optional<Difference> difference = mine.first_difference(theirs)) fail_for(rank, *difference);
  if (mine.may_agree(theirs)) {
    checked = std::max(checked, theirs.range.end);
  } else if (!digest_mismatch_) {
    digest_mismatch_ = {rank, theirs.range, now + kWaitForDetails};
    peers_.queue_urgent_query(rank);
  }
}

void MismatchDetector::fail_for(int rank, const Difference& difference) const {
  const auto tell = [this](int caller, const Signature& call) {
    return text("{} called {}{}", control_.describe(caller), describe(call),
                call.direct ? " on symmetric windows" : "");
  };
  std::string first = tell(control_.rank(), difference.mine);
  std::string second = tell(rank, difference.theirs);
  if (rank < control_.rank()) std::swap(first, second);
  fail(ncclInvalidUsage, "call #{}{}: {} but {}. {}", difference.number + 1,
       is_transfer(difference.mine.kind) ? " between two ranks" : "", first, second, hint_for(difference));
}

}  // namespace tutti
