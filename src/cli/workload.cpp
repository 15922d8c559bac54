#include "cli/workload.hpp"

#include <cstdlib>

#include "base/settings_sources.hpp"
#include "bench/device.hpp"
#include "bench/options.hpp"
#include "cli/library.hpp"

namespace tutti::cli {
namespace {

/// NCCL_COMM_ID is the bootstrap root of the user's job, perhaps on another host. Our ranks pass an id among
/// themselves.
void forget_root_address() {
  unsetenv("NCCL_COMM_ID");
  if (!Settings::load().comm_id.empty()) setenv("NCCL_COMM_ID", "", 1);  // This hides a configuration file's.
}

/// The benchmark looks for limits only in the environment.
void export_configuration_files() {
  for (const auto& [name, variable] : read_variables().by_name)
    if (name.starts_with("NCCL_") || name.starts_with("TUTTI_")) setenv(name.c_str(), variable.value.c_str(), 0);
}

}  // namespace

int usable_gpus(const Settings& settings, const bench::Processes& processes) {
  // The benchmark sets this too, but CUDA may have read it by then.
  if (processes.count() == 1) setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  return settings.backend == Backend::Host ? 0 : bench::gpu_count();
}

bench::Plan plan_for(const Workload& workload, const bench::Processes& processes, int step) {
  const Settings settings = Settings::load();
  const int gpus = usable_gpus(settings, processes);
  forget_root_address();
  export_configuration_files();
  const auto given_or = [&](const std::string& given, const char* on_gpu, const char* on_host) -> std::string {
    return !given.empty() ? given : gpus > 0 ? on_gpu : on_host;
  };
  const int ranks = workload.ranks > 0 ? workload.ranks : processes.count() > 1 ? 1 : std::max(2, gpus);
  const std::vector<std::string> words{"tutti",
                                       "--library=Tutti",
                                       text("--nthreads={}", ranks),
                                       text("--stepfactor={}", step),
                                       "--operations=" + workload.operations,
                                       "--datatype=" + given_or(workload.type, "bfloat16", "float"),
                                       "--minbytes=" + workload.min_bytes,
                                       "--maxbytes=" + given_or(workload.max_bytes, "64M", "4M")};
  std::vector<const char*> arguments;
  for (const std::string& word : words) arguments.push_back(word.c_str());
  const auto parsed = bench::parse_options(static_cast<int>(arguments.size()), arguments.data());
  if (!std::holds_alternative<bench::Options>(parsed)) throw Failure(kMisused, "nothing was measured");
  bench::Plan plan = std::get<bench::Options>(parsed).plan;
  plan.libraries.front().path = library_path();
  if (settings.backend) plan.backend = tutti::name_of(*settings.backend);
  return plan;
}

std::string describe(const bench::Machine& machine) {
  const std::string count = machine.gpus == 0 ? "the" : machine.gpus == 1 ? "one" : text("{} x", machine.gpus);
  return text("{} ranks on {} {}", machine.ranks, count, machine.model);
}

}  // namespace tutti::cli
