// What `tutti selftest` tries: each case, on each path that ranks can be made to take.
#pragma once
#include <string>
#include <vector>

#include "algos/list.hpp"
#include "bench/plan.hpp"

namespace tutti::cli {

/// Settings that turn the ranks away from the path that they would have taken.
using PathOverride = bench::Environment;

/// Within a host: peer access, then host memory, then the network.
const std::vector<PathOverride>& local_overrides();
/// From a layout's `network`, unless it is the fallback transport already: without GPUDirect, then the fallback.
/// Or, where NVLink joins hosts, the network.
std::vector<PathOverride> network_overrides(std::string_view network);

/// Calls that are checked on a communicator of their own.
struct TestCase {
  std::string name;
  std::vector<bench::Cell> cells;        ///< Smallest first.
  const Algorithm* algorithm = nullptr;  ///< If it is forced.
  bool in_windows = false;

  bench::Environment settings() const;
};

std::vector<TestCase> test_cases(const bench::Machine& machine);

/// Kernels differ with the number of ranks. The first count is the one that this machine is most likely to run.
std::vector<int> rank_counts(int gpus);

}  // namespace tutti::cli
