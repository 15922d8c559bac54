// Runs the self-test's cases. Under a launcher every process does the same, and comes to the same verdict.
#pragma once
#include <optional>

#include "base/clock.hpp"
#include "bench/library_under_test.hpp"
#include "cli/library.hpp"
#include "cli/selftest/cases.hpp"
#include "cli/selftest/report.hpp"

namespace tutti::cli {

class Runner {
 public:
  struct Tally {
    int passed = 0;
    int cut_short = 0;  ///< Of those that passed.
    int failed = 0;
    int not_run = 0;

    bool is_success() const { return passed > 0 && failed + not_run == 0; }
  };

  /// No case starts after `deadline`, and none whose name does not start with `only`.
  Runner(const Library& library, const bench::Processes& processes, Report& report, Clock::time_point deadline,
         std::string only)
      : library_(library), processes_(processes), report_(report), deadline_(deadline), only_(std::move(only)) {}

  /// Tries every path with the first number of ranks in this process, and the usual path with the others.
  Tally run(const std::vector<int>& rank_counts);

 private:
  struct Checked {
    std::size_t cells = 0;
    std::size_t of = 0;
  };

  void run_paths(const bench::Harness& harness, const std::vector<PathOverride>& overrides);
  /// Returns nothing if the ranks could not start, or if the override led to a path in `tried`.
  std::optional<Layout> run_path(const bench::Harness& harness, const PathOverride& path,
                                 const std::vector<Layout>& tried);
  void run_case(const bench::Harness& harness, const TestCase& test);
  Checked check_cells(const bench::Harness& harness, bench::LibraryUnderTest& tested, const TestCase& test);
  std::vector<bench::Cell> cells_that_apply(const bench::Harness& harness, const bench::LibraryUnderTest& tested,
                                            const TestCase& test) const;
  void note_success(const Checked& checked);
  void note_failure(const std::exception& error);
  bool holds_anywhere(bool condition) const;

  const Library& library_;
  const bench::Processes& processes_;
  Report& report_;
  Clock::time_point deadline_;
  std::string only_;
  std::size_t paths_left_ = 0;  ///< An estimate, for sharing out the time.
  Clock::duration share_{};     ///< For each case of the present path.
  std::uint64_t seed_ = 0;
  Tally tally_;
};

}  // namespace tutti::cli
