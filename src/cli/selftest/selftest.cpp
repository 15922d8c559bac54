// tutti selftest. The cases run in a child process, so that a crash or a hang still ends in a report, and in time.
#include <sys/utsname.h>
#include <sys/wait.h>

#include <cstring>

#include "base/text_file.hpp"
#include "cli/commands.hpp"
#include "cli/launcher.hpp"
#include "cli/process.hpp"
#include "cli/selftest/runner.hpp"
#include "cli/workload.hpp"

namespace tutti::cli {
namespace {

// Parts of the whole time.
constexpr double kForDoctor = 0.2;
constexpr double kForOneWait = 0.125;
constexpr double kForBootstrap = 0.5;
constexpr double kLastCaseStarts = 0.85;
constexpr double kChildIsKilled = 0.98;

constexpr std::size_t kMaxNoteBytes = 1 << 20;

std::string system_description() {
  utsname system{};
  uname(&system);
  std::string lines = text("{} {} {}\n", system.sysname, system.release, system.machine);
  if (const auto driver = read_file("/proc/driver/nvidia/version", kMaxNoteBytes))
    lines += driver->substr(0, driver->find('\n')) + '\n';
  return lines;
}

std::string doctors_findings(Clock::time_point deadline) {
  const MemoryFile findings;
  const pid_t child = start_copy([&] {
    forget_launch();
    dup2(findings.descriptor(), STDOUT_FILENO);
    return doctor(false);
  });
  const std::optional<int> end = wait_until(child, deadline);
  return read_file(findings.path(), kMaxNoteBytes).value_or("") +
         (end && WIFEXITED(*end) ? "" : "`tutti doctor` did not finish\n");
}

std::string verdict(const Runner::Tally& tally) {
  if (tally.failed > 0) return text("FAILED: {} of {} cases", tally.failed, tally.failed + tally.passed);
  if (tally.not_run > 0) return "FAILED: there was no time for some cases. Allow more with --seconds";
  if (tally.passed == 0) return "FAILED: no case that --only names applies to this machine";
  return text("PASSED: {} cases{}", tally.passed,
              tally.cut_short > 0 ? text(", of which {} need more --seconds to finish", tally.cut_short) : "");
}

class Selftest {
 public:
  explicit Selftest(const SelftestOptions& options) : options_(options) {
    if (launch_.rank != 0) return;
    check_writable(options.output);
    report_ = Report(options.output);
  }

  int supervise() {
    report_.add(
        text("tutti selftest " TUTTI_VERSION ", in {} process{}\n", launch_.size, launch_.size > 1 ? "es" : ""));
    if (report_.is_kept()) report_.add_to_file(text("{}\n{}", system_description(), doctors_findings(at(kForDoctor))));
    const std::optional<int> end = wait_until(start_copy([&] { return run_cases(); }), at(kChildIsKilled));
    if (!end)
      conclude(text("FAILED: it had not ended after {} seconds", options_.seconds));
    else if (WIFSIGNALED(*end))
      conclude(text("FAILED: it was ended by signal {} ({})", WTERMSIG(*end), strsignal(WTERMSIG(*end))));
    return end == 0 ? 0 : kFailed;
  }

 private:
  Clock::time_point at(double part) const { return began_ + from_seconds(part * options_.seconds); }

  int run_cases() {
    try {
      const Library library;
      const bench::Processes processes = join(launch_, library, kForBootstrap * options_.seconds);
      setenv("NCCL_COMM_BLOCKING", "1", 1);
      for (const char* limit : {"TUTTI_INIT_SECONDS", "TUTTI_TIMEOUT_SECONDS"})
        setenv(limit, text("{}", kForOneWait * options_.seconds).c_str(), 1);
      const bool is_given = options_.ranks > 0 || processes.count() > 1;
      const auto counts =
          is_given ? std::vector{options_.ranks} : rank_counts(usable_gpus(Settings::load(), processes));
      const Runner::Tally tally = Runner(library, processes, report_, at(kLastCaseStarts), options_.only).run(counts);
      if (report_.is_kept()) conclude(verdict(tally));
      processes.barrier();  // A launcher ends the job when one process fails, so the report must be whole by then.
      return tally.is_success() ? 0 : kFailed;
    } catch (const std::exception& error) {
      conclude(text("FAILED: {}", error.what()));
      return kFailed;
    }
  }

  void conclude(const std::string& verdict) {
    if (!report_.is_kept()) return complain(text("selftest on rank {}: {}", launch_.rank, verdict));
    report_.add(text("\n{}\n", verdict));
    print(text("The report is in {}\n", quote(options_.output)));
  }

  const SelftestOptions& options_;
  const Clock::time_point began_ = Clock::now();
  const Launch launch_ = find_launch();
  Report report_;
};

}  // namespace

int selftest(const SelftestOptions& options) { return Selftest(options).supervise(); }

}  // namespace tutti::cli
