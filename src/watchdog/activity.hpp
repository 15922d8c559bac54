#pragma once
#include <array>
#include <string>
#include <vector>

#include "protocols/call_log.hpp"
#include "watchdog/messages.hpp"

namespace tutti {

/// What a watchdog knows of its own rank, for `tutti status`.
struct Activity {
  RankState state = RankState::Running;
  ncclResult_t error_code = ncclSuccess;
  std::string error;
  std::string last_call;
  std::uint64_t collectives = 0;
  CallCounts calls{};
  std::vector<int> awaited;    ///< By the present wait,
  double waiting_seconds = 0;  ///< which has lasted this long.
  double wait_share = 0;       ///< Of the last few seconds. See WaitMeter.
};

}  // namespace tutti
