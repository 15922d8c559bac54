// The command line of `tutti`.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>

#include "base/log.hpp"
#include "cli/commands.hpp"
#include "cli/library.hpp"
#include "cli/output.hpp"

namespace tutti::cli {
namespace {

using Action = std::function<int()>;
using Words = std::vector<std::string>;

/// Where the program that `run` is to start stands among `words`, or their number if there is none. The parser must
/// not see its arguments, since it would take "[1,2]" for two.
std::size_t find_program_to_run(const Words& words) {
  if (words.size() < 2 || words[1] != "run") return words.size();
  std::size_t at = 2;
  for (; at < words.size() && words[at].starts_with('-'); ++at) {
    if (words[at] == "--") return at + 1;
    if (words[at] == "-n" || words[at] == "--ranks") ++at;
  }
  return std::min(at, words.size());
}

Action add_run(CLI::App& app, const Words& command) {
  const auto options = std::make_shared<RunOptions>(RunOptions{.command = command});
  app.add_option("-n,--ranks", options->ranks, "Start this many ranks on this host")
      ->check(CLI::Range(1, kMaxLocalRanks));
  app.add_flag("--share-gpu", options->share_gpu, "Put every rank on one GPU, under a private MPS");
  app.add_option("command", "The program and its arguments, after --")->required();
  app.footer(
      "Examples:\n  tutti run -- torchrun --nproc-per-node 8 train.py\n"
      "  tutti run -n 4 --share-gpu -- python train.py");
  return [options] { return run(*options); };
}

Action add_doctor(CLI::App& app) {
  const auto as_json = std::make_shared<bool>();
  app.add_flag("--json", *as_json, "Print JSON");
  return [as_json] { return doctor(*as_json); };
}

Action add_status(CLI::App& app) {
  const auto options = std::make_shared<StatusOptions>();
  app.add_option("--address", options->address, "HOST:PORT of the job: NCCL_RAS_ADDR, or else 127.0.0.1:28028");
  app.add_flag("--json", options->as_json, "Print JSON");
  app.add_flag("-v,--verbose", options->is_verbose, "List the ranks of large communicators too");
  app.add_flag("--watch", options->watches, "Ask again every 2 seconds, until the job ends");
  return [options] { return status(*options); };
}

Action add_selftest(CLI::App& app) {
  const auto options = std::make_shared<SelftestOptions>();
  app.add_option("-o,--output", options->output, "The report to write")->capture_default_str();
  app.add_option("-n,--ranks", options->ranks, "Ranks in this process: several numbers in turn, or 1 under a launcher")
      ->check(CLI::Range(1, kMaxLocalRanks));
  app.add_option("--seconds", options->seconds, "The time limit")->check(CLI::Range(1, 100'000))->capture_default_str();
  app.add_option("--only", options->only, "Run only the cases whose names start with this, such as nvls");
  return [options] { return selftest(*options); };
}

void add_workload(CLI::App& app, Workload& workload) {
  app.add_option("-n,--ranks", workload.ranks, "Ranks in this process: one a GPU and at least 2, or 1 under mpirun")
      ->check(CLI::Range(1, kMaxLocalRanks));
  app.add_option("--operations", workload.operations, "Such as all_reduce,all_gather, or all")->capture_default_str();
  app.add_option("--type", workload.type, "The data type: bfloat16 on a GPU, and otherwise float");
  app.add_option("--min-bytes", workload.min_bytes, "The first size")->capture_default_str();
  app.add_option("--max-bytes", workload.max_bytes, "The largest size: 64M on a GPU, and otherwise 4M");
}

Action add_bench(CLI::App& app) {
  const auto options = std::make_shared<BenchOptions>();
  app.add_option("--against", options->against, "Another libnccl.so.2 to measure beside Tutti")
      ->check(CLI::ExistingFile);
  app.add_option("--plot", options->plot, "Draw the times in this SVG file");
  add_workload(app, options->workload);
  app.add_flag("--windows", options->windows, "Register the buffers as symmetric windows");
  app.add_flag("--eager", options->eager, "Time eager calls instead of graph replays");
  app.add_flag("--between-kernels", options->between_kernels, "Launch an empty kernel before each call");
  app.add_flag("--json", options->as_json, "Print JSON instead of the table");
  return [options] { return compare(*options); };
}

Action add_tune(CLI::App& app) {
  const auto options = std::make_shared<TuneOptions>();
  app.add_option("-o,--output", options->output, "The profile to write, or to add to")->capture_default_str();
  add_workload(app, options->workload);
  return [options] { return tune(*options); };
}

int print_path() {
  print(library_path() + '\n');
  return 0;
}

int dispatch(int count, char** arguments) {
  const Words words(arguments, arguments + count);
  const auto program = static_cast<int>(find_program_to_run(words));
  CLI::App app("Tutti is a drop-in replacement for NCCL.", "tutti");
  app.set_version_flag("--version", "tutti " TUTTI_VERSION);
  app.require_subcommand(0, 1);
  const std::map<std::string, Action> actions{
      {"run", add_run(*app.add_subcommand("run", "Run a program with Tutti in place of NCCL"),
                      {words.begin() + program, words.end()})},
      {"doctor", add_doctor(*app.add_subcommand("doctor", "Check this machine, and say what to fix"))},
      {"status", add_status(*app.add_subcommand("status", "Show what a running job is doing, and who holds it up"))},
      {"selftest", add_selftest(*app.add_subcommand("selftest", "Check every algorithm and path, and write a report"))},
      {"bench", add_bench(*app.add_subcommand("bench", "Time and check collectives, alone or against NCCL"))},
      {"tune", add_tune(*app.add_subcommand("tune", "Measure the algorithms, and write a profile for TUTTI_PROFILE"))},
      {app.add_subcommand("path", "Print the library's path, for LD_PRELOAD")->get_name(), print_path},
  };
  try {
    app.parse(std::min(program + 1, count), arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kMisused;
  }
  if (!app.get_subcommands().empty()) return actions.at(app.get_subcommands().front()->get_name())();
  std::fputs(app.help().c_str(), stderr);
  return kMisused;
}

}  // namespace
}  // namespace tutti::cli

int main(int count, char** arguments) {
  using namespace tutti::cli;
  try {
    return dispatch(count, arguments);
  } catch (const std::exception& error) {
    tutti::log::alert_once(error.what());  // A bad setting has been printed already.
    const auto* const failure = dynamic_cast<const Failure*>(&error);
    return failure != nullptr ? failure->status : kFailed;
  }
}
