#include "cli/launcher.hpp"

#include <climits>
#include <cstdlib>
#include <regex>

#include "base/error.hpp"
#include "base/settings_table.hpp"
#include "bench/environment.hpp"
#include "transport/net/transport_factory.hpp"

namespace tutti::cli {
namespace {

struct LauncherVariables {
  const char* rank;
  const char* size;
};

/// The innermost launcher first: torchrun may run under srun, and mpirun inside a Slurm job.
constexpr std::array kLaunchers{
    LauncherVariables{"RANK", "WORLD_SIZE"}, LauncherVariables{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    LauncherVariables{"PMI_RANK", "PMI_SIZE"}, LauncherVariables{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

int number_in(const char* name, int least, int most) {
  const auto number = parse_integer(variable(name));
  if (!number || *number < least || *number > most)
    fail(ncclInvalidArgument, "{}={} is not a whole number from {} to {}", name, quote(variable(name)), least, most);
  return static_cast<int>(*number);
}

std::string first_host(int size) {
  if (std::string master = variable("MASTER_ADDR"); !master.empty()) return master;
  if (variable("MPI_LOCALNRANKS") == std::to_string(size)) return "127.0.0.1";
  for (const char* name : {"SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST"}) {  // Such as "gpu[07-09,12],login1".
    const std::string hosts = std::regex_replace(variable(name), std::regex(R"(\[(\d+)[^\]]*\])"), "$1");
    if (!hosts.empty()) return hosts.substr(0, hosts.find(','));
  }
  fail(ncclInvalidUsage, "cannot tell where rank 0 runs. Set MASTER_ADDR to its host, or NCCL_COMM_ID");
}

/// Every process works out the same. MASTER_PORT itself is taken by torchrun's store.
std::string root_address(int size) {
  constexpr std::size_t kFirstPort = 20000, kPorts = 12000;  // Below those that Linux hands out by itself.
  if (std::string given = Settings::load().comm_id; !given.empty()) return given;
  std::string job = variable("MASTER_PORT");
  if (job.empty()) job = variable("SLURM_JOB_ID") + ' ' + variable("SLURM_STEP_ID");
  const std::size_t port = kFirstPort + std::hash<std::string>()(job) % kPorts;
  const std::string host = first_host(size);
  return host.find(':') == std::string::npos ? text("{}:{}", host, port) : text("[{}]:{}", host, port);
}

/// It takes the plainest path, so that it outlasts faults in the others.
class HostCommunicator final : public bench::SideChannel {
 public:
  HostCommunicator(const bench::NcclApi& api, const Launch& launch, double seconds) : api_(api) {
    const bench::ScopedEnvironment plain({{"NCCL_COMM_ID", root_address(launch.size)},
                                          {"NCCL_COMM_BLOCKING", "1"},
                                          {"NCCL_NET", std::string(fallback_transport().net_name)},
                                          {"TUTTI_BACKEND", "host"},
                                          {"TUTTI_ALGO", ""},
                                          {"TUTTI_PROFILE", ""},
                                          {"TUTTI_TRACE", ""},
                                          {"TUTTI_TIMEOUT_SECONDS", ""},
                                          {"TUTTI_INIT_SECONDS", text("{}", seconds)}});
    ncclUniqueId id;
    api_.call(api_.GetUniqueId, &id);
    api_.call(api_.CommInitRank, &comm_, launch.size, id, launch.rank);
  }
  ~HostCommunicator() override { api_.CommDestroy.address(comm_); }

  void reduce(std::span<double> values, ncclRedOp_t op) override {
    api_.call(api_.AllReduce, values.data(), values.data(), values.size(), ncclFloat64, op, comm_, nullptr);
  }

  void broadcast(std::span<char> bytes, int root) override {
    api_.call(api_.Broadcast, bytes.data(), bytes.data(), bytes.size(), ncclChar, root, comm_, nullptr);
  }

 private:
  const bench::NcclApi& api_;
  ncclComm_t comm_ = nullptr;
};

}  // namespace

Launch find_launch() {
  for (const auto& [rank, size] : kLaunchers) {
    if (variable(rank).empty() || variable(size).empty()) continue;
    const int count = number_in(size, 1, INT_MAX);
    return {number_in(rank, 0, count - 1), count, std::string_view(rank).starts_with("OMPI")};
  }
  return {};
}

void forget_launch() {
  for (const char* name : {"OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"}) unsetenv(name);
  for (const auto& [rank, size] : kLaunchers) {
    unsetenv(rank);
    unsetenv(size);
  }
}

bench::Processes join(const Launch& launch, const Library& library, double seconds) {
  if (!launch.by_open_mpi) forget_launch();  // An mpirun further out is no concern of ours.
  if (launch.by_open_mpi || launch.size == 1) return {};
  try {
    return {launch.rank, launch.size, std::make_unique<HostCommunicator>(library.api(), launch, seconds)};
  } catch (const std::exception& error) {
    fail(ncclSystemError, "a launcher's variables make this rank {} of {}, but the ranks could not meet: {}",
         launch.rank, launch.size, error.what());
  }
}

}  // namespace tutti::cli
