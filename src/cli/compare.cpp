// tutti bench
#include "base/error.hpp"
#include "bench/output.hpp"
#include "bench/sweep.hpp"
#include "built.hpp"
#include "cli/output.hpp"
#include "cli/process.hpp"
#include "cli/workload.hpp"

namespace tutti::cli {
namespace {

constexpr const char* kPython = "python3";

/// Follows bench/plot.py. The report comes on stdin, and the subtitle as an argument.
constexpr const char* kDrawReport = R"python(
import json, sys
report, panels = json.load(sys.stdin.buffer), {}
for row in report["rows"]:
    for library, result in zip(report["libraries"], row["results"]):
        if result.get("wrong") == 0 and result["time_us"] > 0 and row["bytes"] > 0:
            panel = panels.setdefault(row["operation"] + ", " + row["type"], {})
            panel.setdefault(library["label"], {})[row["bytes"]] = result["time_us"]
if not panels:
    sys.exit("tutti: there is no measurement to plot")
sys.stdout.buffer.write(chart("Time for one call (lower is better)", sys.argv[1], panels).encode())
)python";

void draw(const bench::Report& report, const std::string& path) {
  const Command python{{kPython, "-I", "-c", std::string(kPlotModule) + kDrawReport, describe(report.machine)}};
  save(path, output_of(python, bench::to_json(report)));
}

/// The answer to "is it faster here?", from the rows in which both libraries were right.
std::string verdict(const bench::Report& report) {
  const auto is_right = [](const bench::Outcome& outcome) { return outcome.timing && outcome.timing->wrong == 0U; };
  int rows = 0, won = 0;
  for (const bench::Row& row : report.rows) {
    if (row.outcomes.size() < 2 || !is_right(row.outcomes[0]) || !is_right(row.outcomes[1])) continue;
    won += row.outcomes[0].timing->microseconds < row.outcomes[1].timing->microseconds ? 1 : 0;
    ++rows;
  }
  if (rows == 0) return "";
  return text("# With {}, Tutti was faster in {} of {} rows.\n", describe(report.machine), won, rows);
}

bench::Plan plan_of(const BenchOptions& options, const bench::Processes& processes) {
  bench::Plan plan = plan_for(options.workload, processes, 4);
  if (!options.against.empty()) plan.libraries.push_back({.path = options.against, .label = options.against});
  if (options.windows) plan.registration = bench::Registration::Window;
  for (bench::Cell& cell : plan.cells) {
    cell.graph_launches = options.eager ? 0 : 1;
    cell.between_kernels = options.between_kernels;
  }
  return plan;
}

}  // namespace

int compare(const BenchOptions& options) {
  const bench::Processes processes;
  const bool reports = processes.index() == 0;
  const bool plots = reports && !options.plot.empty();
  if (plots) check_writable(options.plot);
  if (plots && !find_program(kPython)) fail(ncclSystemError, "--plot needs {} on the PATH", kPython);

  const bench::Plan plan = plan_of(options, processes);
  const Progress progress(reports);
  const bench::Report report = bench::sweep(plan, processes, [&](const bench::Report& so_far) {
    progress.clear();
    const std::size_t done = so_far.rows.size();
    if (reports && !options.as_json) print(done == 0 ? table_head(so_far) : table_row(so_far.rows.back()));
    if (done < plan.cells.size()) progress.show(describe(plan.cells[done]), done, plan.cells.size());
  });
  progress.clear();
  if (reports) print(options.as_json ? to_json(report) : table_foot(report) + verdict(report));
  if (plots) draw(report, options.plot);
  return succeeded(report) ? 0 : kFailed;
}

}  // namespace tutti::cli
