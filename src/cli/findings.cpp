#include "cli/findings.hpp"

#include <sys/resource.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/settings_table.hpp"
#include "bench/sweep.hpp"
#include "cli/library.hpp"
#include "cli/workload.hpp"
#include "transport/net/survey.hpp"
#include "transport/topology/link.hpp"

namespace tutti::cli {
namespace {

constexpr rlim_t kEnoughOpenFiles = 4096;
constexpr rlim_t kEnoughLockedBytes = rlim_t{1} << 30;

class Examination {
 public:
  Findings run() {
    attempt("Install Tutti again", [&] { found_.library = library_path(); });
    attempt("Correct or unset it. docs/settings.md lists what each setting allows", [&] { read_settings(); });
    if (!settings_.profile.empty())
      attempt("Correct the file, write another with `tutti tune`, or unset TUTTI_PROFILE",
              [&] { read_profile(settings_.profile); });
    look_at_network();
    look_at_limits();
    attempt("Check that nvidia-smi works and the driver is new enough (docs/machines.md), or set TUTTI_BACKEND=host",
            [&] { look_at_gpus(); });
    if (std::ranges::any_of(found_.problems, &Findings::Problem::is_error)) return found_;

    setenv("TUTTI_INIT_SECONDS", "20", 0);
    const char* const logging_fix = "Run this again with NCCL_DEBUG=INFO, and see docs/troubleshooting.md";
    if (attempt(logging_fix, [&] { all_reduce(); }) || !has_runtime_) attempt(logging_fix, [&] { try_pairs(); });
    return found_;
  }

 private:
  template <class Step>
  bool attempt(const char* fix, const Step& step) {
    try {
      step();
      return true;
    } catch (const std::exception& error) {
      found_.problems.push_back({true, error.what(), fix});
      return false;
    }
  }

  void warn(const std::string& what, const std::string& fix) { found_.problems.push_back({false, what, fix}); }

  void read_settings() {
    Variables variables = read_variables();
    for (const Setting& setting : setting_table()) {
      const auto [value, origin] = value_in_effect(setting, variables);
      found_.settings.push_back({setting.name, value, origin});
    }
    settings_ = parse_settings(variables);
    for (const std::string& warning : variables.warnings) warn(warning, "Correct or remove that setting");
  }

  void look_at_network() {
    const NetworkSurvey survey = survey_network(settings_);
    for (const auto& [name, address] : survey.interfaces)
      found_.interfaces.push_back({name, describe(address), name == survey.socket_interface});
    found_.adapters = survey.adapters;
    found_.problems.insert(found_.problems.end(), survey.problems.begin(), survey.problems.end());
    found_.network = survey.transport;
    found_.network_reason = survey.reason;
    network_locks_memory_ = survey.locks_memory;
  }

  rlim_t note_limit(const char* name, rlim_t value) {
    found_.limits.push_back({name, value == RLIM_INFINITY ? std::nullopt : std::optional(value)});
    return value;
  }

  void look_at_limits() {
    rlimit files{}, locked{};
    getrlimit(RLIMIT_NOFILE, &files);
    getrlimit(RLIMIT_MEMLOCK, &locked);
    if (note_limit("open_files", files.rlim_max) < kEnoughOpenFiles)  // Init raises the soft limit to this.
      warn(text("a process may open only {} files, which is few for a large job", files.rlim_max),
           "Raise `ulimit -Hn`: nofile in /etc/security/limits.conf, or docker run --ulimit nofile=65536");
    if (note_limit("locked_bytes", locked.rlim_cur) < kEnoughLockedBytes && network_locks_memory_)
      warn(text("a process may lock only {} bytes, and RDMA needs locked memory", locked.rlim_cur),
           "Run `ulimit -l unlimited`, or docker run --ulimit memlock=-1");
  }

  void look_at_gpus() {
    const int seen_by_runtime = usable_gpus(settings_, processes_), count = Device::count_gpus(settings_.backend);
    has_runtime_ = seen_by_runtime >= count;
    const Backend backend = Device::open(settings_.backend)->info().backend;
    for (int ordinal = 0; ordinal < count; ++ordinal) found_.gpus.push_back(Device::open(backend, ordinal)->info());
    found_.backend = name_of(backend);
  }

  void all_reduce() {
    bench::Plan plan = plan_for({.operations = "all_reduce", .type = "float", .max_bytes = "1M"}, processes_, 32);
    if (!has_runtime_) fail(ncclUnhandledCudaError, "the all-reduce needs CUDA's runtime, which cannot start");
    plan.calls = 2;
    const bench::Report report = bench::sweep(plan, processes_, [](const bench::Report&) {});
    const std::string& failure = report.libraries.front().failure;
    if (!succeeded(report))
      fail(ncclSystemError, "the all-reduce failed: {}", failure.empty() ? "it gave wrong results" : failure);
    found_.all_reduce = describe(report.machine);
  }

  /// Peer access can be advertised and yet not work, so this asks real communicators. A lone device is paired with
  /// itself.
  void try_pairs() {
    const Library library;
    const int count = std::max(1, static_cast<int>(found_.gpus.size()));
    bool any_failed = false;
    for (int one = 0; one < count; ++one)
      for (int other = count == 1 ? 0 : one + 1; other < count; ++other) {
        const Layout layout = library.layout_between(one, other);
        const LinkChoice choice =
            choose_link(*Device::open(settings_.backend, one), Device::open(settings_.backend, other)->info(),
                        {settings_.p2p_level, settings_.p2p_disable, settings_.shm_disable});
        const bool failed = layout.link == "host-memory" && choice.link.place() == Place::Device;
        found_.pairs.push_back({one, other, layout.hosts > 1 ? layout.network : layout.link,
                                failed ? "peer access is advertised, but failed its test" : choice.reason});
        any_failed |= failed;
      }
    if (any_failed)
      warn("some GPUs cannot write to each other, so their ranks will go through host memory",
           "See `nvidia-smi topo -p2p w`. Turn off PCIe ACS, and put the IOMMU in pass-through mode (iommu=pt)");
  }

  bench::Processes processes_;
  Settings settings_;
  bool has_runtime_ = true;
  bool network_locks_memory_ = false;
  Findings found_;
};

}  // namespace

Findings examine() { return Examination().run(); }

}  // namespace tutti::cli
