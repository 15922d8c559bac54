// tutti tune
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "cli/autotuner.hpp"
#include "cli/workload.hpp"
#include "protocols/names.hpp"

namespace tutti::cli {
namespace {

Profile profile_at(const std::string& path) { return access(path.c_str(), F_OK) == 0 ? read_profile(path) : Profile{}; }

/// Other layouts stay, and so do this one's rules for collectives that were not measured.
void merge(Profile& profile, const Autotuner& autotuner) {
  auto tuning = std::ranges::find(profile, autotuner.layout(), &Tuning::layout);
  if (tuning == profile.end()) tuning = profile.insert(tuning, {autotuner.layout()});
  std::erase_if(tuning->rules, [&](const Rule& rule) { return !autotuner.gains(rule.kind).empty(); });
  std::ranges::copy(autotuner.timings().rules(), std::back_inserter(tuning->rules));
}

std::string summary(const Autotuner& autotuner) {
  std::string lines = text("Measured on: {}\n\n{:<15}{:>6}   The model's time over the best, in plain buffers\n",
                           describe(autotuner.layout()), "Collective", "Sizes");
  for (const Kind kind : kCollectiveKinds) {
    const std::vector<double> gains = autotuner.gains(kind);
    if (gains.empty()) continue;
    double logarithms = 0;
    for (const double gain : gains) logarithms += std::log(gain);
    lines += text("{:<15}{:>6}   {:.2f} on average, {:.2f} at most\n", name_of(kind), gains.size(),
                  std::exp(logarithms / static_cast<double>(gains.size())), std::ranges::max(gains));
  }
  return lines;
}

}  // namespace

int tune(const TuneOptions& options) {
  const bench::Processes processes;
  const bool reports = processes.index() == 0;
  if (reports) {
    check_writable(options.output);
    profile_at(options.output);  // A file that is not a profile must not be overwritten.
  }
  Autotuner autotuner(plan_for(options.workload, processes, 2), processes);
  autotuner.run(Progress(reports));
  if (!reports) return 0;

  Profile profile = profile_at(options.output);
  merge(profile, autotuner);
  const std::string json = to_json(profile);
  if (json.size() > kMaxProfileBytes)
    throw Failure(kFailed, text("{} would pass the limit of {} bytes", quote(options.output), kMaxProfileBytes));
  save(options.output, json);
  print(text("{}\nWrote {}. Set TUTTI_PROFILE to its path to use it.\n", summary(autotuner), quote(options.output)));
  return 0;
}

}  // namespace tutti::cli
