// The recent calls of one sequence: a rank's collectives, or its sends to one peer, or its receives from one.
#pragma once
#include <deque>
#include <vector>

#include "watchdog/log_reader.hpp"

namespace tutti {

/// Calls numbered from `begin` up to but not including `end`.
struct CallRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  bool empty() const { return begin >= end; }
  bool operator==(const CallRange&) const = default;
};

/// Like calls in a row. The run lasts until the next one begins.
struct Run {
  std::uint64_t first = 0;
  Signature signature;
};

/// What a rank sends of its history to a peer that asks, in the peer's numbering.
struct HistorySummary {
  std::uint64_t calls_made = 0;
  CallRange range;  ///< As much of what was asked as the rank has made and still remembers.
  std::uint64_t digest = 0;
  std::vector<Run> runs;  ///< Only if asked for.
};

struct Difference {
  std::uint64_t number;
  Signature mine;
  Signature theirs;
};

/// Only the low bits of a call's number are logged, so after a long overrun two ranks' numbers may be apart by a
/// multiple of kPeriod. Nothing here depends on that, and no call is kept for longer than kPeriod.
class History {
 public:
  static constexpr std::uint64_t kPeriod = std::uint64_t{1} << LogEntry::kSequenceBits;

  /// A jump in the sequence means that calls were lost, and the history starts again there.
  void add(const LoggedCall& call);
  CallRange range() const { return {runs_.empty() ? end_ : first_of(runs_.front()), end_}; }
  std::size_t run_count() const { return runs_.size(); }

  void forget_older_half() { forget(runs_.size() / 2); }
  /// Forgets what was there at the previous call, except for the last `kept` runs.
  void age(std::size_t kept);

  /// `asked.end` must be the number of calls that the asker has made.
  HistorySummary summarize(CallRange asked, bool with_runs) const;
  /// False only if the calls certainly differ.
  bool may_agree(const HistorySummary& theirs) const;
  /// The first that the runs of both still show.
  std::optional<Difference> first_difference(const HistorySummary& theirs) const;

 private:
  /// A program makes the same few calls over and over, so a run shares its signature with one of the last few.
  static constexpr std::uint32_t kSharedSignatures = 64;

  /// The low bits of both numbers are enough, since so few of either are kept.
  struct KeptRun {
    std::uint32_t first;
    std::uint32_t signature;
  };

  std::uint64_t first_of(KeptRun run) const { return end_ - static_cast<std::uint32_t>(end_ - run.first); }
  const Signature& signature_of(KeptRun run) const { return signatures_[run.signature - first_signature_]; }
  /// Returns its number.
  std::uint32_t keep(const Signature& signature);
  /// `runs` must leave at least one, if there is any.
  void forget(std::size_t runs);
  void forget_oldest_call();

  /// Calls visit(signature, calls) for the part of each run that lies in `within`.
  template <class Visit>
  void for_runs(CallRange within, Visit visit) const;
  std::uint64_t digest(CallRange within) const;

  std::deque<KeptRun> runs_;
  std::deque<Signature> signatures_;
  std::uint32_t first_signature_ = 0;  // The number of the oldest that is kept.
  std::uint64_t end_ = 0;
  std::uint64_t end_when_aged_ = 0;
};

}  // namespace tutti
