#include "cli/timings.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tutti::cli {
namespace {

/// Times within this ratio count as equal.
constexpr double kNoise = 1.02;

/// The same candidate can differ by this ratio from one communicator to the next.
constexpr double kSpread = 1.1;

/// A message this small is all latency, so what suits it suits any smaller one.
constexpr std::int64_t kSmallBytes = 4096;

std::int64_t between(std::int64_t smaller, std::int64_t larger) {
  return static_cast<std::int64_t>(std::sqrt(static_cast<double>(smaller) * static_cast<double>(larger)));
}

double median(const std::multiset<double>& times) { return *std::next(times.begin(), (std::ssize(times) - 1) / 2); }

}  // namespace

void Timings::record(const Case& which, const Candidate& candidate, double microseconds) {
  times_[which][candidate].insert(microseconds);
}

std::optional<double> Timings::time(const Case& which, const Candidate& candidate) const {
  const auto found = times_.find(which);
  if (found == times_.end() || !found->second.contains(candidate)) return {};
  return median(found->second.at(candidate));
}

std::set<Candidate> Timings::candidates() const {
  std::set<Candidate> all;
  for (const auto& [which, times] : times_)
    for (const auto& entry : times) all.insert(entry.first);
  return all;
}

std::optional<Candidate> Timings::best_candidate(const Case& which) const {
  if (!times_.contains(which)) return {};
  const auto handicapped = [](const auto& entry) {
    return median(entry.second) * (entry.first.max_blocks > 0 ? kNoise : 1);
  };
  return std::ranges::min_element(times_.at(which), {}, handicapped)->first;
}

bool Timings::is_near_tie(const Case& which, const Candidate& candidate) const {
  const std::optional<double> own = time(which, candidate);
  if (!own) return false;
  const auto& times = times_.at(which);
  const double bound = median(times.at(*best_candidate(which))) * kSpread;
  return *own <= bound &&
         std::ranges::count_if(times, [&](const auto& one) { return median(one.second) <= bound; }) > 1;
}

std::vector<Rule> Timings::rules() const {
  std::vector<Rule> rules;
  std::int64_t last_bytes = 0;
  for (const auto& [which, times] : times_) {
    const Candidate best = *best_candidate(which);
    std::int64_t from = which.bytes <= kSmallBytes ? 0 : between(which.bytes / 2, which.bytes) + 1;
    const std::int64_t to = between(which.bytes, 2 * which.bytes);
    const std::int64_t previous_bytes = std::exchange(last_bytes, which.bytes);
    if (!rules.empty() && rules.back().kind == which.kind && rules.back().in_windows == which.in_windows) {
      Rule& last = rules.back();
      const std::optional<double> kept = time(which, {last.algorithm, last.max_blocks});
      if (kept && *kept <= median(times.at(best)) * kNoise) {
        last.max_bytes = to;
        continue;
      }
      last.max_bytes = between(previous_bytes, which.bytes);
      from = last.max_bytes + 1;
    }
    rules.push_back({which.kind, which.in_windows, from, to, best.algorithm, best.max_blocks});
  }
  std::erase_if(rules, [](const Rule& rule) { return rule.algorithm.empty() && rule.max_blocks == 0; });
  return rules;
}

}  // namespace tutti::cli
