#include "watchdog/history.hpp"

#include <algorithm>

namespace tutti {
namespace {

/// The finaliser of SplitMix64.
std::uint64_t mix(std::uint64_t value) {
  value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
  value = (value ^ value >> 27) * 0x94d049bb133111eb;
  return value ^ value >> 31;
}

/// Covers just what ranks must agree on: a send meets a receive by size alone, and copies have no type.
std::uint64_t comparison_key(const Signature& call) {
  const unsigned direct = call.direct ? 1 : 0;
  const std::uint64_t size = mix(~(call.bytes << 1 | direct));
  if (is_transfer(call.kind)) return size;
  auto fields = static_cast<std::uint64_t>(call.kind) << 1 | direct;
  if (reduces(call.kind))
    fields |= static_cast<std::uint64_t>(call.type) << 8 | static_cast<std::uint64_t>(call.op) << 16;
  if (has_root(call.kind)) fields |= static_cast<std::uint64_t>(call.peer) << 32;
  return mix(size ^ fields);
}

bool is_repeat(const Signature& a, const Signature& b) {
  return a.bytes == b.bytes && a.peer == b.peer && a.kind == b.kind && a.type == b.type && a.op == b.op &&
         a.direct == b.direct;
}

CallRange overlap(CallRange a, CallRange b) { return {std::max(a.begin, b.begin), std::min(a.end, b.end)}; }

}  // namespace

template <class Visit>
void History::for_runs(CallRange within, Visit visit) const {
  within = overlap(within, range());
  if (within.empty()) return;
  const auto first = [this](KeptRun run) { return first_of(run); };
  for (auto run = std::prev(std::ranges::upper_bound(runs_, within.begin, {}, first));
       run != runs_.end() && first(*run) < within.end; ++run) {
    const auto next = std::next(run);
    visit(signature_of(*run), overlap(within, {first(*run), next == runs_.end() ? end_ : first(*next)}));
  }
}

void History::add(const LoggedCall& call) {
  if (const std::uint64_t lost = (call.sequence - end_) % kPeriod; lost != 0) {
    runs_.clear();
    signatures_.clear();
    end_ += lost;
  }
  if (runs_.empty() || !is_repeat(signature_of(runs_.back()), call.signature))
    runs_.push_back({static_cast<std::uint32_t>(end_), keep(call.signature)});
  if (++end_ - first_of(runs_.front()) > kPeriod) forget_oldest_call();
}

std::uint32_t History::keep(const Signature& signature) {
  const auto count = static_cast<std::uint32_t>(signatures_.size());
  const auto shared = signatures_.end() - std::min(count, kSharedSignatures);
  const auto found =
      std::find_if(shared, signatures_.end(), [&](const auto& one) { return is_repeat(one, signature); });
  const auto index = static_cast<std::uint32_t>(found - signatures_.begin());
  if (index == count) signatures_.push_back(signature);
  return first_signature_ + index;
}

void History::forget(std::size_t runs) {
  if (runs == 0) return;
  runs_.erase(runs_.begin(), runs_.begin() + static_cast<std::ptrdiff_t>(runs));
  // No later run reaches further back than this.
  for (; runs_.front().signature - first_signature_ >= kSharedSignatures; ++first_signature_) signatures_.pop_front();
}

void History::forget_oldest_call() {
  ++runs_.front().first;
  if (runs_.size() > 1 && runs_[0].first == runs_[1].first) forget(1);
}

void History::age(std::size_t kept) {
  while (runs_.size() > kept && first_of(runs_[1]) <= end_when_aged_) forget(1);
  end_when_aged_ = end_;
}

std::uint64_t History::digest(CallRange within) const {
  // The weights telescope, so the sum is the same however the calls are cut into runs.
  const auto weight = [](std::uint64_t number) { return mix(number % kPeriod + 1); };
  std::uint64_t sum = 0;
  for_runs(within, [&](const Signature& call, CallRange part) {
    sum += (comparison_key(call) | 1) * (weight(part.end) - weight(part.begin));
  });
  return sum;
}

HistorySummary History::summarize(CallRange asked, bool with_runs) const {
  // Ranks are never half a period apart, so this takes my numbers to the asker's. It may wrap, and so be negative.
  const std::uint64_t shift = (asked.end - end_ + kPeriod / 2) / kPeriod * kPeriod;
  const auto to_mine = [shift](std::uint64_t number) {
    return static_cast<std::int64_t>(number - shift) < 0 ? 0 : number - shift;
  };
  const CallRange shown = overlap({to_mine(asked.begin), to_mine(asked.end)}, range());
  HistorySummary summary{.calls_made = end_ + shift};
  if (shown.empty()) return summary;
  summary.range = {shown.begin + shift, shown.end + shift};
  summary.digest = digest(shown);
  if (with_runs)
    for_runs(shown, [&](const Signature& call, CallRange part) { summary.runs.push_back({part.begin + shift, call}); });
  return summary;
}

bool History::may_agree(const HistorySummary& theirs) const {
  return overlap(theirs.range, range()) != theirs.range || digest(theirs.range) == theirs.digest;
}

std::optional<Difference> History::first_difference(const HistorySummary& theirs) const {
  std::optional<Difference> found;
  for (std::size_t index = 0; index < theirs.runs.size() && !found; ++index) {
    const Run& other = theirs.runs[index];
    const std::uint64_t end = index + 1 < theirs.runs.size() ? theirs.runs[index + 1].first : theirs.range.end;
    for_runs({other.first, end}, [&](const Signature& call, CallRange part) {
      if (!found && comparison_key(call) != comparison_key(other.signature))
        found = Difference{part.begin, call, other.signature};
    });
  }
  return found;
}

}  // namespace tutti
