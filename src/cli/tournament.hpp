// Times the candidates for a profile. Under mpirun every process does the same, and comes to the same standings.
#pragma once
#include <functional>

#include "bench/contender.hpp"
#include "cli/library.hpp"
#include "cli/output.hpp"
#include "cli/standings.hpp"

namespace tutti::cli {

class Tournament {
 public:
  /// Asks the library for the layout, and for what it would do with no profile.
  Tournament(bench::Plan plan, const bench::Processes& processes);

  /// First every algorithm, then the winners with fewer blocks, and then the close races again.
  void play(const Progress& progress);

  const Layout& layout() const { return layout_; }
  const Standings& standings() const { return standings_; }
  /// For each size of `kind` in plain buffers, the model's time over the leader's.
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
  void with_rules(const std::vector<Rule>& rules, const std::function<void(bench::Contender&, ncclComm_t)>& use) const;
  void add_trial(const bench::Cell& cell, ncclComm_t comm);
  void try_out(const Candidate& candidate, bool in_windows, const Progress& progress, const Wanted& wanted);
  void try_caps(const std::string& name, int most_blocks, const Progress& progress);
  void rematch(const Progress& progress);
  double time(const bench::Contender& contender, const Trial& trial);
  void record(const Trial& trial, const Candidate& candidate, bool in_windows, double microseconds);
  bool has_dropped_out(const Trial& trial, const Candidate& candidate) const;
  bool takes_effect(const Trial& trial, const Candidate& candidate, ncclComm_t comm) const;

  bench::Plan plan_;
  bench::Crew crew_;
  Library library_;
  Layout layout_;
  std::vector<Trial> trials_;
  Standings standings_;
  double slowness_ = 1;  // The last time measured, over what the model expected.
};

}  // namespace tutti::cli
