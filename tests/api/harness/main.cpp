// The main() of every program that uses the harness.
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "device.hpp"
#include "job.hpp"
#include "support.hpp"

namespace tutti::test {
namespace {

constexpr const char* kUsage = R"(Besides GoogleTest's flags:
  --split=HxR   spread every job over H simulated hosts, with R ranks on each where the test allows
  --seconds=N   the time limit of a test
  --calls=N     the length of the stress test
  --resets=N    how many connections the soak test breaks
  --seed=N      the seed of the stress test
  --large       test buffers of over 4 GiB on the host backend too
TUTTI_BACKEND=host or cuda picks the backend.
)";

/// True if `flag` is `name` followed by a number of up to 9 digits, which then goes to `value`.
template <class Value>
bool read_number(std::string_view flag, std::string_view name, Value& value) {
  if (!flag.starts_with(name)) return false;
  const std::string digits(flag.substr(name.size()));
  if (digits.empty() || digits.size() > 9 || digits.find_first_not_of("0123456789") != std::string::npos) return false;
  value = std::stoi(digits);
  return true;
}

bool read_split(std::string_view flag, Options& chosen) {
  const auto cross = flag.find('x');
  int each = 0;
  if (cross == std::string_view::npos || !read_number(flag.substr(0, cross), "--split=", chosen.hosts) ||
      !read_number(flag.substr(cross), "x", each)) {
    return false;
  }
  const auto ranks = std::int64_t{chosen.hosts} * each;
  chosen.ranks = static_cast<int>(ranks);
  return ranks >= 2 && ranks <= kStreams / 2;
}

bool read_flag(std::string_view flag, Options& chosen) {
  if (flag == "--large") return chosen.large = true;
  return read_split(flag, chosen) || read_number(flag, "--seconds=", chosen.seconds) ||
         read_number(flag, "--calls=", chosen.calls) || read_number(flag, "--resets=", chosen.resets) ||
         read_number(flag, "--seed=", chosen.seed) || read_number(flag, "--child=", chosen.child) ||
         read_number(flag, "--board=", chosen.board);
}

class Referee : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& test) override {
    note(-1, join(test.test_suite_name(), '.', test.name()));
    restart_clock();
  }

  void OnTestPartResult(const testing::TestPartResult& part) override {
    if (!options().child || !part.failed()) return;
    std::printf("Process of rank %d, line %d: %s\n", *options().child, part.line_number(), part.message());
  }

  void OnEnvironmentsTearDownStart(const testing::UnitTest& /*all*/) override {
    restart_clock();
    Job::close_shared();
  }
};

/// Hundreds of ranks in one process need more descriptors than the usual soft limit.
void allow_many_descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

int run(int count, char** arguments) {
  testing::InitGoogleTest(&count, arguments);
  for (int i = 1; i < count; ++i) {
    if (read_flag(arguments[i], options())) continue;
    std::fprintf(stderr, "Cannot use %s. %s", arguments[i], kUsage);
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  setenv("NCCL_RAS_ENABLE", "0", 0);
  allow_many_descriptors();

  auto& listeners = testing::UnitTest::GetInstance()->listeners();
  if (options().child) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    delete listeners.Release(listeners.default_result_printer());
  } else if (!GTEST_FLAG_GET(list_tests)) {
    std::printf("Backend: %s\n", on_gpu() ? "cuda" : "host");
  }
  listeners.Append(new Referee);
  return RUN_ALL_TESTS();
}

}  // namespace
}  // namespace tutti::test

int main(int count, char** arguments) {
  try {
    return tutti::test::run(count, arguments);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
