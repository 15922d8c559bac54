#include "bench/sweep.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <thread>

#include "bench/limits.hpp"
#include "bench/measure.hpp"

namespace tutti::bench {
namespace {

/// Aborts the library unless it is itself destroyed in time.
class TimeLimit {
 public:
  TimeLimit(double seconds, LibraryUnderTest& tested, std::string task)
      : watcher_([seconds, &tested, task = std::move(task), done = done_.get_future()] {
          if (done.wait_for(std::chrono::duration<double>(seconds)) == std::future_status::ready) return;
          std::fputs(text("tutti-bench: aborting {} after {} seconds\n", task, seconds).c_str(), stderr);
          const auto aborted = std::async(std::launch::async, [&] { tested.abort(); });
          const auto last_chance = std::chrono::steady_clock::now() + std::chrono::seconds(10);
          if (done.wait_until(last_chance) == std::future_status::ready &&
              aborted.wait_until(last_chance) == std::future_status::ready)
            return;
          std::fputs("tutti-bench: the abort did not end it\n", stderr);
          std::_Exit(3);
        }) {}
  TimeLimit(const TimeLimit&) = delete;
  TimeLimit& operator=(const TimeLimit&) = delete;
  ~TimeLimit() { done_.set_value(); }

 private:
  std::promise<void> done_;
  std::jthread watcher_;
};

std::string advice_on_sharing(const Machine& machine) {
  return text(
      "It probably does not let ranks share a GPU, as {} do here. Start no more ranks than there are GPUs, or compare "
      "with NCCL 2.30.7 or later, and leave NCCL_MULTI_RANK_GPU_ENABLE unset. PyPI has it as nvidia-nccl-cu12 and "
      "nvidia-nccl-cu13",
      machine.ranks_per_gpu);
}

class Sweep {
 public:
  Sweep(const Plan& plan, const Processes& processes) : plan_(plan), harness_(plan, processes) {
    report_.machine = harness_.machine();
    for (const Library& library : plan.libraries) {
      const ScopedEnvironment environment(library.environment);
      const Limits limits = limits_for(read_settings(), report_.machine);
      const ScopedEnvironment limited(limits.variables);
      const NcclApi api = library.path == "mpi" ? processes.as_library() : NcclApi::load(library.path);
      tested_.push_back(std::make_unique<LibraryUnderTest>(harness_, api));
      report_.libraries.push_back({library, limits});
    }
  }

  const Report& report() const { return report_; }

  void start() {
    each_library("starting", [&](std::size_t index) {
      start_library(index);
      tested_[index]->allocate(buffer_bytes(plan_.cells), plan_.registration);
    });
  }

  void add_row(Cell cell) {
    const Machine& machine = report_.machine;
    if (machine.gpus == 0) {
      cell.graph_launches = 0;
      cell.between_kernels = false;
    }
    Row row{cell, Shape(cell, machine.ranks).bytes, bus_factor(cell.collective, machine.ranks)};
    if (machine.copy_speed)  // A copy reads and writes each of its bytes.
      row.floor_microseconds =
          memory_traffic(cell, machine.ranks) / machine.ranks * machine.ranks_per_gpu / 2 / *machine.copy_speed;
    row.outcomes.resize(tested_.size(), {.reason = "the library failed"});
    each_library(describe(cell), [&](std::size_t index) {
      try {
        row.outcomes[index] = {measure(harness_, *tested_[index], cell, plan_)};
      } catch (const Refusal& refusal) {
        row.outcomes[index].reason = refusal.what();
      }
    });
    report_.rows.push_back(std::move(row));
  }

  void finish() {
    each_library("finishing", [&](std::size_t index) { tested_[index]->finish(); });
  }

 private:
  void start_library(std::size_t index) {
    LibraryReport& entry = report_.libraries[index];
    try {
      entry.footprint = tested_[index]->start();
    } catch (const Refusal&) {
      if (index > 0 && report_.machine.ranks_per_gpu > 1) entry.advice = advice_on_sharing(report_.machine);
      throw;
    }
  }

  /// Gives each library that is still in the run its turn. One that throws leaves the run.
  void each_library(const std::string& task, const std::function<void(std::size_t)>& turn) {
    for (std::size_t index = 0; index < tested_.size(); ++index) {
      LibraryReport& entry = report_.libraries[index];
      if (!entry.failure.empty()) continue;
      const ScopedEnvironment environment(entry.library.environment);
      const ScopedEnvironment limited(entry.limits.variables);
      const TimeLimit limit(plan_.limit_seconds, *tested_[index], text("{} ({})", quote(entry.library.label), task));
      try {
        turn(index);
      } catch (const std::exception& error) {
        entry.failure = text("{}: {}", task, error.what());
        tested_[index]->abort();
      }
    }
  }

  const Plan& plan_;
  Harness harness_;
  std::vector<std::unique_ptr<LibraryUnderTest>> tested_;
  Report report_;
};

}  // namespace

Report sweep(const Plan& plan, const Processes& processes, const std::function<void(const Report&)>& progress) {
  Sweep run(plan, processes);
  run.start();
  progress(run.report());
  const auto& libraries = run.report().libraries;
  for (const Cell& cell : plan.cells) {
    if (std::none_of(libraries.begin(), libraries.end(), [](const auto& entry) { return entry.failure.empty(); }))
      break;
    run.add_row(cell);
    progress(run.report());
  }
  run.finish();
  return run.report();
}

bool succeeded(const Report& report) {
  for (const Row& row : report.rows) {
    bool measured = false;
    for (const Outcome& outcome : row.outcomes) {
      if (outcome.timing && outcome.timing->wrong.value_or(0) > 0) return false;
      measured = measured || outcome.timing;
    }
    if (!measured) return false;
  }
  return std::all_of(report.libraries.begin(), report.libraries.end(),
                     [](const LibraryReport& entry) { return entry.failure.empty(); });
}

}  // namespace tutti::bench
