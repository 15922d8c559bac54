#include "cli/autotuner.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <utility>

#include "algos/list.hpp"
#include "bench/limits.hpp"
#include "bench/measure.hpp"
#include "cli/commands.hpp"
#include "cli/process.hpp"

namespace tutti::cli {
namespace {

/// Ranks start a graph up to 100 microseconds apart, which in a shorter batch would hide the gaps between candidates.
constexpr double kBatchMicroseconds = 1000;
constexpr double kFewestCalls = 2;
constexpr double kMostCalls = 256;
constexpr double kTolerableSlowness = 6;
constexpr int kRetimings = 2;

/// An algorithm that is this far behind, and further behind than at the size before, will not catch up.
constexpr double kPruneRatio = 1.6;
constexpr std::int64_t kNoPruningBelowBytes = 256 << 10;

bool needs_windows(std::string_view name) {
  const Algorithm* const algorithm = algorithm_named(name);
  return algorithm != nullptr && algorithm->protocol == ProtocolKind::Direct;
}

bool differs_in_windows(std::string_view name) {
  const Algorithm* const algorithm = algorithm_named(name);
  return algorithm != nullptr && algorithm->uses_switch();
}

}  // namespace

Autotuner::Autotuner(bench::Plan plan, const bench::Processes& processes)
    : plan_(std::move(plan)), harness_(plan_, processes) {
  if (harness_.machine().ranks < 2) throw Failure(kMisused, "there is nothing to tune with one rank");
  for (const auto& [name, value] : bench::limits_for(bench::read_settings(), harness_.machine()).variables)
    setenv(name.c_str(), value.c_str(), 1);
  plan_.check = false;
  plan_.warm_up_calls = 1;
  setenv("TUTTI_ALGO", "", 1);  // It would win over every candidate. Left unset, a configuration file could set it.
  setenv("TUTTI_TIMEOUT_SECONDS", "60", 0);
  with_rules({}, [&](bench::LibraryUnderTest& /*tested*/, ncclComm_t comm) {
    layout_ = library_.layout_of(comm);
    for (const bench::Cell& cell : plan_.cells) add_trial(cell, comm);
  });
  if (trials_.empty()) throw Failure(kMisused, "none of those operations and sizes has anything to tune");
}

void Autotuner::with_rules(const std::vector<Rule>& rules,
                           const std::function<void(bench::LibraryUnderTest&, ncclComm_t)>& use) const {
  const MemoryFile profile(to_json({{layout_, rules}}));
  setenv("TUTTI_PROFILE", rules.empty() ? "" : profile.path().c_str(), 1);
  with_library(harness_, library_.api(),
               [&](bench::LibraryUnderTest& tested) { use(tested, tested.comm_of(harness_.ranks().front())); });
}

void Autotuner::add_trial(const bench::Cell& cell, ncclComm_t comm) {
  const bench::Shape shape(cell, harness_.machine().ranks);
  Trial trial{cell, kind_of(cell.collective), shape.count, static_cast<std::int64_t>(shape.part_bytes)};
  if (is_transfer(trial.kind) || shape.count == 0) return;
  if (harness_.machine().gpus == 0) trial.cell.graph_launches = 0;
  const tuttiChoice_t choice = library_.explain(comm, trial.kind, trial.count, cell.type);
  trial.expected_microseconds = choice.microseconds;
  harness_.processes().take_maximum({&trial.expected_microseconds, 1});  // Hosts' links may differ.
  if (algorithm_named(choice.algorithm) != nullptr) trial.model_choice = {choice.algorithm};
  trial.model_blocks = choice.blocks;
  trials_.push_back(trial);
}

void Autotuner::run(const Progress& progress) {
  std::set<std::string> algorithms;
  int most_blocks = 1;
  for (const Trial& trial : trials_) {
    algorithms.insert(trial.model_choice.algorithm);
    most_blocks = std::max(most_blocks, trial.model_blocks);
  }
  // The model's own choices go first, so that there is always a time to fall behind.
  for (const std::string& name : algorithms)
    time_candidate({name}, false, progress, [&](const Trial& trial) { return trial.model_choice.algorithm == name; });
  for (const Algorithm& algorithm : kAlgorithms) {
    if (!algorithm.is_tunable) continue;
    const Candidate candidate{std::string(algorithm.name)};
    const auto is_other = [&](const Trial& trial) {
      return !trial.model_choice.algorithm.empty() && trial.model_choice != candidate &&
             algorithm.may_serve(trial.kind);
    };
    time_candidate(candidate, needs_windows(algorithm.name), progress, is_other);
    algorithms.insert(candidate.algorithm);
  }
  for (const std::string& name : algorithms) try_caps(name, most_blocks, progress);
  retime(progress);
}

/// A quarter of the blocks is tried only where half of them won.
void Autotuner::try_caps(const std::string& name, int most_blocks, const Progress& progress) {
  const bool in_windows = needs_windows(name);
  for (int cap = most_blocks / 2, last_cap = 0; cap > 0; last_cap = std::exchange(cap, cap / 2)) {
    const auto leads = [&](const Trial& trial) {
      const std::optional<Candidate> best_candidate = timings_.best_candidate({trial.kind, in_windows, trial.bytes});
      return best_candidate == Candidate{name, last_cap} ||
             (best_candidate == Candidate{name} && trial.model_blocks <= 2 * cap);
    };
    time_candidate({name, cap}, in_windows, progress,
                   [&](const Trial& trial) { return trial.model_blocks > cap && leads(trial); });
  }
}

/// Each timing gets a communicator of its own. The model's choice also gets another chance wherever it has lost.
void Autotuner::retime(const Progress& progress) {
  const Timings first = timings_;
  for (int round = 0; round < kRetimings; ++round)
    for (const Candidate& candidate : first.candidates())
      time_candidate(candidate, needs_windows(candidate.algorithm), progress, [&](const Trial& trial) {
        const Case plain{trial.kind, false, trial.bytes}, in_windows{trial.kind, true, trial.bytes};
        return first.is_near_tie(plain, candidate) || first.is_near_tie(in_windows, candidate) ||
               (candidate == trial.model_choice && first.best_candidate(plain) != candidate);
      });
}

void Autotuner::time_candidate(const Candidate& candidate, bool in_windows, const Progress& progress,
                               const Wanted& wanted) {
  std::vector<Trial> trials;
  std::ranges::copy_if(trials_, std::back_inserter(trials), wanted);
  std::vector<Rule> rules;
  for (const Trial& trial : trials)
    if (candidate != Candidate{} && std::ranges::count(rules, trial.kind, &Rule::kind) == 0)
      rules.push_back({trial.kind, in_windows, 0, Rule::kEndless, candidate.algorithm, candidate.max_blocks});
  if (trials.empty()) return;

  with_rules(rules, [&](bench::LibraryUnderTest& tested, ncclComm_t comm) {
    if (!in_windows) std::erase_if(trials, [&](const Trial& trial) { return !takes_effect(trial, candidate, comm); });
    if (trials.empty()) return;
    tested.allocate(std::ranges::max(trials, {}, [](const Trial& trial) { return trial.cell.bytes; }).cell.bytes,
                    in_windows ? bench::Registration::Window : bench::Registration::None);
    for (const Trial& trial : trials) {
      if (!in_windows && candidate != trial.model_choice && is_pruned(trial, candidate)) continue;
      progress.show(text("{} {}", describe(trial.cell), candidate.algorithm), &trial - trials.data(), trials.size());
      record(trial, candidate, in_windows, time(tested, trial));
    }
  });
  if (in_windows || !differs_in_windows(candidate.algorithm)) return;
  time_candidate(candidate, true, progress, [&](const Trial& trial) {
    return std::ranges::any_of(
        trials, [&](const Trial& served) { return served.kind == trial.kind && served.bytes == trial.bytes; });
  });
}

/// All candidates get batches of the same length, so that a batch's own cost favours none. Only where calls take far
/// longer than the model expects, as when ranks take turns on a core or a GPU, are batches cut short.
double Autotuner::time(const bench::LibraryUnderTest& tested, const Trial& trial) {
  const double likely = trial.expected_microseconds * std::max(1.0, slowness_ / kTolerableSlowness);
  plan_.calls = static_cast<int>(std::clamp(kBatchMicroseconds / likely, kFewestCalls, kMostCalls));
  const double microseconds = measure(harness_, tested, trial.cell, plan_).microseconds;
  slowness_ = microseconds / trial.expected_microseconds;
  return microseconds;
}

/// Most algorithms take no notice of windows, so one timing serves for both kinds of buffer.
void Autotuner::record(const Trial& trial, const Candidate& candidate, bool in_windows, double microseconds) {
  if (in_windows || !differs_in_windows(candidate.algorithm))
    timings_.record({trial.kind, true, trial.bytes}, candidate, microseconds);
  if (!in_windows) timings_.record({trial.kind, false, trial.bytes}, candidate, microseconds);
}

bool Autotuner::takes_effect(const Trial& trial, const Candidate& candidate, ncclComm_t comm) const {
  const tuttiChoice_t choice = library_.explain(comm, trial.kind, trial.count, trial.cell.type);
  return (candidate.algorithm.empty() || choice.algorithm == candidate.algorithm) &&
         (candidate.max_blocks == 0 || choice.blocks <= candidate.max_blocks);
}

bool Autotuner::is_pruned(const Trial& trial, const Candidate& candidate) const {
  double lag = 0;
  for (const Trial& smaller : trials_) {
    if (smaller.kind != trial.kind || smaller.bytes >= trial.bytes) continue;
    const Case which{smaller.kind, false, smaller.bytes};
    const std::optional<double> own = timings_.time(which, candidate);
    if (!own) continue;
    const double earlier_lag = std::exchange(lag, *own / timings_.time(which, *timings_.best_candidate(which)).value());
    if (smaller.bytes >= kNoPruningBelowBytes && earlier_lag > kPruneRatio && lag > earlier_lag * 1.1) return true;
  }
  return false;
}

std::vector<double> Autotuner::gains(Kind kind) const {
  std::vector<double> gains;
  for (const Trial& trial : trials_) {
    const Case which{trial.kind, false, trial.bytes};
    if (const std::optional<double> model = timings_.time(which, trial.model_choice); model && trial.kind == kind)
      gains.push_back(*model / timings_.time(which, *timings_.best_candidate(which)).value());
  }
  return gains;
}

}  // namespace tutti::cli
