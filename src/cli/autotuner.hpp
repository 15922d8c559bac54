// Times the candidates for a profile. Under mpirun every process does the same, and comes to the same timings.
#pragma once
#include <functional>

#include "bench/library_under_test.hpp"
#include "cli/library.hpp"
#include "cli/output.hpp"
#include "cli/timings.hpp"

namespace tutti::cli {

class Autotuner {
 public:
  /// Asks the library for the layout, and for what it would do with no profile.
  Autotuner(bench::Plan plan, const bench::Processes& processes);

  /// First every algorithm, then the winners with fewer blocks, and then the near ties again.
  void run(const Progress& progress);

  const Layout& layout() const { return layout_; }
  const Timings& timings() const { return timings_; }
  /// For each size of `kind` in plain buffers, the model's time over the best candidate's.
  std::vector<double> gains(Kind kind) const;

 private:
  struct Trial {
    bench::Cell cell;
    Kind kind;
    std::size_t count;
    std::int64_t bytes;
    Candidate model_choice;
    int model_blocks;
    double expected_microseconds;
  };
  using Wanted = std::function<bool(const Trial&)>;

  /// Runs `use` on a communicator whose profile has these rules, so what is timed is just what a profile would give.
  void with_rules(const std::vector<Rule>& rules,
                  const std::function<void(bench::LibraryUnderTest&, ncclComm_t)>& use) const;
  void add_trial(const bench::Cell& cell, ncclComm_t comm);
  void time_candidate(const Candidate& candidate, bool in_windows, const Progress& progress, const Wanted& wanted);
  void try_caps(const std::string& name, int most_blocks, const Progress& progress);
  void retime(const Progress& progress);
  double time(const bench::LibraryUnderTest& tested, const Trial& trial);
  void record(const Trial& trial, const Candidate& candidate, bool in_windows, double microseconds);
  bool is_pruned(const Trial& trial, const Candidate& candidate) const;
  bool takes_effect(const Trial& trial, const Candidate& candidate, ncclComm_t comm) const;

  bench::Plan plan_;
  bench::Harness harness_;
  Library library_;
  Layout layout_;
  std::vector<Trial> trials_;
  Timings timings_;
  double slowness_ = 1;  // The last time measured, over what the model expected.
};

}  // namespace tutti::cli
