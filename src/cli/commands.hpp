// The subcommands of `tutti`. Each returns the exit status, and throws for a failure that ends it.
#pragma once
#include <stdexcept>
#include <string>
#include <vector>

namespace tutti::cli {

inline constexpr int kFailed = 1;
inline constexpr int kMisused = 2;
inline constexpr int kMaxLocalRanks = 1024;

/// Ends the command with a status other than kFailed.
struct Failure : std::runtime_error {
  Failure(int status, const std::string& message) : std::runtime_error(message), status(status) {}
  int status;
};

struct RunOptions {
  int ranks = 0;  ///< Zero runs the command once, with no rank variables.
  bool share_gpu = false;
  std::vector<std::string> command;
};
int run(const RunOptions& options);

int doctor(bool in_json);

struct StatusOptions {
  std::string address;  ///< Empty for NCCL_RAS_ADDR or its default.
  bool as_json = false;
  bool is_verbose = false;
  bool watches = false;
};
int status(const StatusOptions& options);

struct SelftestOptions {
  int ranks = 0;  ///< In this process. Zero for the default.
  int seconds = 120;
  std::string output = "tutti-selftest.txt";
  std::string only;  ///< What the names of the cases to run start with.
};
int selftest(const SelftestOptions& options);

/// What `bench` and `tune` both take. The strings are as tutti-bench reads them, and empty for the command's default.
struct Workload {
  int ranks = 0;  ///< In this process. Zero for the default.
  std::string operations;
  std::string type;
  std::string min_bytes = "1K";
  std::string max_bytes;
};

struct BenchOptions {
  Workload workload{.operations = "all_reduce"};
  std::string against;
  std::string plot;
  bool windows = false;
  bool eager = false;
  bool between_kernels = false;
  bool as_json = false;
};
int compare(const BenchOptions& options);

struct TuneOptions {
  Workload workload{.operations = "all"};
  std::string output = "tutti-profile.json";
};
int tune(const TuneOptions& options);

}  // namespace tutti::cli
