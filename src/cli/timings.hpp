// The times that `tutti tune` has measured, and the rules that follow from them.
#pragma once
#include <compare>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "plan/profile.hpp"

namespace tutti::cli {

struct Candidate {
  std::string algorithm;  ///< Empty if the model's choice is not tunable, which leaves only the blocks to choose.
  int max_blocks = 0;

  auto operator<=>(const Candidate&) const = default;  // NOLINT(modernize-use-nullptr): it takes the 0 for a pointer.
};

/// Calls that a rule can tell apart.
struct Case {
  Kind kind;
  bool in_windows;
  std::int64_t bytes;

  auto operator<=>(const Case&) const = default;  // NOLINT(modernize-use-nullptr): it takes the 0 for a pointer.
};

class Timings {
 public:
  void record(const Case& which, const Candidate& candidate, double microseconds);
  /// The median of those recorded. Of two middle ones it is the shorter, since a disturbance only ever adds time.
  std::optional<double> time(const Case& which, const Candidate& candidate) const;
  std::set<Candidate> candidates() const;

  /// The fastest so far. A cap must earn its place, so it counts only if it wins by more than the noise.
  std::optional<Candidate> best_candidate(const Case& which) const;

  /// Whether `candidate` is one of several that are so near the best that another timing could change their order.
  bool is_near_tie(const Case& which, const Candidate& candidate) const;

  /// Each measured size speaks for those that are nearer to it than to the next. Sizes well beyond the largest are
  /// left to the model.
  std::vector<Rule> rules() const;

 private:
  std::map<Case, std::map<Candidate, std::multiset<double>>> times_;
};

}  // namespace tutti::cli
