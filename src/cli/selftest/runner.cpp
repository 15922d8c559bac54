#include "cli/selftest/runner.hpp"

#include <algorithm>

#include "bench/measure.hpp"
#include "cli/workload.hpp"

namespace tutti::cli {
namespace {

using bench::Cell;
using bench::Harness;
using bench::LibraryUnderTest;

std::string heading(const Harness& harness, const PathOverride& path) {
  const int ranks = harness.machine().ranks;
  std::string line = text("\n{} rank{}", ranks, ranks == 1 ? "" : "s");
  for (const auto& [name, value] : path) line += text(", {}={}", name, value);
  return line;
}

std::string spelt_out(const Cell& cell) {
  return text("{}, {}{}{}{}", describe(cell), bench::kTypeNames.at(cell.type),
              bench::reduces(cell.collective) ? text(", {}", bench::kOpNames.at(cell.op)) : "",
              cell.in_place ? ", in place" : "", cell.offset > 0 ? ", unaligned" : "");
}

/// On one rank of each process. A failure is then known to all.
void ask(const Harness& harness, const LibraryUnderTest& tested, const std::function<void(ncclComm_t)>& question) {
  harness.each_rank([&](const bench::Rank& rank) {
    if (rank.local == 0) question(tested.comm_of(rank));
  });
}

}  // namespace

Runner::Tally Runner::run(const std::vector<int>& rank_counts) {
  for (std::size_t index = 0; index < rank_counts.size(); ++index) {
    const Harness harness(plan_for({.ranks = rank_counts[index], .operations = "all"}, processes_, 2), processes_);
    const auto overrides = index == 0 && harness.machine().ranks > 1 ? local_overrides() : std::vector<PathOverride>(1);
    paths_left_ = overrides.size() + rank_counts.size() - 1 - index;
    run_paths(harness, overrides);
  }
  return tally_;
}

void Runner::run_paths(const Harness& harness, const std::vector<PathOverride>& overrides) {
  std::vector<Layout> tried;
  for (const PathOverride& local : overrides) {
    // A job that spans hosts tests the network as it is, and would be slow with a host for each rank.
    if (local.contains("NCCL_SHM_DISABLE") && !tried.empty() && tried.front().hosts > 1) continue;
    const std::optional<Layout> layout = run_path(harness, local, tried);
    if (layout) tried.push_back(*layout);
    for (PathOverride path : network_overrides(layout ? layout->network : "none")) {
      if (path.contains("NCCL_NET_GDR_LEVEL") && harness.machine().gpus == 0) continue;
      path.insert(local.begin(), local.end());
      run_path(harness, path, {});
    }
    --paths_left_;
  }
}

std::optional<Layout> Runner::run_path(const Harness& harness, const PathOverride& path,
                                       const std::vector<Layout>& tried) {
  const bench::ScopedEnvironment settings(path);
  const bool is_alone = harness.machine().ranks == 1;
  report_.add(heading(harness, path));
  if (holds_anywhere(Clock::now() > deadline_)) {
    report_.add(": not run, for lack of time\n");
    ++tally_.not_run;
    return {};
  }
  Layout layout;
  try {
    with_library(harness, library_.api(), [&](LibraryUnderTest& tested) {
      if (is_alone) return;
      ask(harness, tested, [&](ncclComm_t comm) { layout = library_.layout_of(comm); });
    });
  } catch (const std::exception& error) {
    report_.add(": ");
    note_failure(error);
    return {};
  }
  const bool is_new = holds_anywhere(std::ranges::count(tried, layout) == 0);
  report_.add(is_alone ? "\n" : is_new ? text(": {}\n", describe(layout)) : ": the same path as above\n");
  if (!is_new) return {};
  std::vector<TestCase> cases = test_cases(harness.machine());
  std::erase_if(cases, [&](const TestCase& test) {
    return !test.name.starts_with(only_) || (is_alone && test.algorithm != nullptr);
  });
  if (cases.empty()) return layout;
  // Most cases end early, so each may take more than an equal part of the time. Some is always kept back.
  share_ = 2 * (deadline_ - Clock::now()) / static_cast<int>((paths_left_ + 2) * cases.size());
  for (const TestCase& test : cases) run_case(harness, test);
  return layout;
}

void Runner::run_case(const Harness& harness, const TestCase& test) {
  report_.add(text("  {:<26}", test.name));
  if (holds_anywhere(Clock::now() > deadline_)) {
    report_.add("not run, for lack of time\n");
    ++tally_.not_run;
    return;
  }
  const bench::ScopedEnvironment settings(test.settings());
  try {
    Checked checked;
    with_library(harness, library_.api(),
                 [&](LibraryUnderTest& tested) { checked = check_cells(harness, tested, test); });
    note_success(checked);
  } catch (const std::exception& error) {
    note_failure(error);
  }
}

std::vector<Cell> Runner::cells_that_apply(const Harness& harness, const LibraryUnderTest& tested,
                                           const TestCase& test) const {
  if (test.algorithm == nullptr) return test.cells;
  const int ranks = harness.machine().ranks;
  std::vector<Cell> cells;
  ask(harness, tested, [&](ncclComm_t comm) {
    std::ranges::copy_if(test.cells, std::back_inserter(cells), [&](const Cell& cell) {
      const Kind kind = kind_of(cell.collective);
      if (is_transfer(kind) || !test.algorithm->may_serve(kind)) return false;
      if (test.algorithm->protocol == ProtocolKind::Direct) return library_.allows_direct(comm);
      return library_.explain(comm, kind, bench::Shape(cell, ranks).count, cell.type).algorithm == test.algorithm->name;
    });
  });
  if (holds_anywhere(cells.empty())) cells.clear();  // Hosts can differ in whether they have direct windows.
  return cells;
}

Runner::Checked Runner::check_cells(const Harness& harness, LibraryUnderTest& tested, const TestCase& test) {
  const auto share_ends = Clock::now() + share_;
  const std::vector<Cell> cells = cells_that_apply(harness, tested, test);
  tested.allocate(bench::buffer_bytes(cells),
                  test.in_windows ? bench::Registration::Window : bench::Registration::None);

  Checked checked{.of = cells.size()};
  for (const Cell& cell : cells) {
    try {
      if (const std::size_t wrong = count_wrong(harness, tested, cell, ++seed_); wrong > 0)
        throw std::runtime_error(text("{} element{} wrong", wrong, wrong == 1 ? " was" : "s were"));
    } catch (const std::exception& error) {
      throw std::runtime_error(text("{}: {}", spelt_out(cell), error.what()));
    }
    // However little time there is, each operation gets one turn.
    if (++checked.cells >= bench::kCollectiveNames.size() && holds_anywhere(Clock::now() > share_ends)) break;
  }
  return checked;
}

void Runner::note_success(const Checked& checked) {
  if (checked.of == 0) return report_.add("does not apply\n");
  const bool is_whole = checked.cells == checked.of;
  report_.add(is_whole ? text("ok, {} checks\n", checked.cells)
                       : text("ok, but with time for only {} of {} checks\n", checked.cells, checked.of));
  ++tally_.passed;
  tally_.cut_short += is_whole ? 0 : 1;
}

void Runner::note_failure(const std::exception& error) {
  report_.add(text("FAILED: {}\n", error.what()));
  ++tally_.failed;
}

bool Runner::holds_anywhere(bool condition) const {
  double anywhere = condition ? 1 : 0;
  processes_.take_maximum({&anywhere, 1});
  return anywhere > 0;
}

}  // namespace tutti::cli
