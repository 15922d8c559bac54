// What every test uses: the command line's options, failures, the time limit and environment variables.
#pragma once
#include <nccl.h>

#include <cstdint>
#include <map>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace tutti::test {

struct Options {
  int hosts = 1;               ///< --split=HxR: every job is spread over H simulated hosts,
  int ranks = 4;               ///< and has H x R ranks unless its test needs another number.
  std::uint64_t calls = 2000;  ///< --calls: the length of the stress test.
  int resets = 100;            ///< --resets: how many connections the soak test breaks.
  std::uint64_t seed = 1;      ///< --seed: of the stress test.
  bool large = false;          ///< --large: run the tests of huge buffers on the host backend too.
  std::optional<int> seconds;  ///< --seconds: each test's time limit.
  std::optional<int> child;    ///< --child: the rank that this process is, when run_as_processes started it.
  int board = -1;              ///< --board: the descriptor of the memory that it shares with its siblings.
};
Options& options();

template <class... Parts>
std::string join(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

/// Ends the test. Thrown by one rank, it stops the others too.
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void require_success(ncclResult_t result, const char* call, const char* file, int line);
#define NCCL_OK(call) ::tutti::test::require_success(call, #call, __FILE__, __LINE__)

/// Starts the time limit afresh, `times` as long as usual. Once it is up, a running job is aborted and its test fails.
/// If that does not end the test either, the process exits.
void restart_clock(double times = 1);
bool time_is_up();

/// Says what `rank` is about to do, for the report when time is up. Rank -1 is the test's own thread.
void note(int rank, std::string doing);
std::string notes();

using Variables = std::map<std::string, std::string>;

/// Sets environment variables while it lives. Only for the test's own thread, while no rank runs.
class Environment {
 public:
  explicit Environment(const Variables& variables);
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;
  ~Environment();

 private:
  std::map<std::string, std::optional<std::string>> before_;
};

}  // namespace tutti::test
