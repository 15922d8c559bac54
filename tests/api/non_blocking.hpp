// For tests of non-blocking communicators.
#pragma once
#include <thread>

#include "harness/harness.hpp"

namespace tutti::test {

inline ncclConfig_t non_blocking() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return config;
}

/// Waits out a call on a non-blocking communicator that returned `result`.
inline ncclResult_t settle(ncclResult_t result, ncclComm_t comm) {
  while (result == ncclInProgress && !time_is_up()) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    result = async_error(comm);
  }
  return result;
}

inline std::unique_ptr<Job> make_job(const Layout& layout, bool blocking, const Variables& variables = {}) {
  if (blocking) return std::make_unique<Job>(layout, variables);
  const Environment environment(variables);
  ncclUniqueId id;
  NCCL_OK(ncclGetUniqueId(&id));
  ncclConfig_t config = non_blocking();
  std::vector<ncclComm_t> comms(layout.size());
  for (int rank = 0; rank < layout.size(); ++rank) {
    const Environment host(host_variables(layout, rank));
    EXPECT_EQ(ncclCommInitRankConfig(&comms[rank], layout.size(), id, rank, &config), ncclInProgress);
  }
  for (ncclComm_t comm : comms) NCCL_OK(settle(ncclInProgress, comm));
  return std::make_unique<Job>(layout, comms);
}

}  // namespace tutti::test
