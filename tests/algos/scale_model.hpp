// Follows a large all-reduce through the library's own planner, for every rank of a job too large to run.
#pragma once
#include <array>
#include <cstddef>

namespace tutti::test {

inline constexpr int kRanksAHost = 8;

/// Powers of two, primes, and counts just past a full clique.
inline constexpr std::array kHostCounts{2, 3, 4, 8, 9, 11, 16, 17, 32, 64, 65, 127, 128, 512, 513, 1021, 4096, 16384};

/// Each is the most that any rank has.
struct Scale {
  int connections = 0;  ///< To ranks on other hosts.
  int steps = 0;        ///< For one tile.
  std::size_t gpu_bytes = 0;
  std::size_t network_bytes = 0;
  double message_bytes = 0;  ///< The least mean, of those that go to other hosts.
  double adapter_load = 0;   ///< Bytes sent to other hosts, over 2(H - 1)/H times the rank's share.
};

Scale model_all_reduce(int hosts);

}  // namespace tutti::test
