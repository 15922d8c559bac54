// What one rank of one communicator tells the process that is asked for a job's status.
#pragma once
#include "transport/net/network.hpp"
#include "watchdog/activity.hpp"

namespace tutti {

struct RankReport {
  std::uint64_t communicator = 0;  ///< Its hash.
  std::string name;                ///< The user's, if any.
  int size = 0;
  int rank = 0;
  std::string host;
  int pid = 0;
  int device = 0;
  Activity activity;
  NetworkHealth network;
};

/// All of one process's.
Bytes encode(const std::vector<RankReport>& reports);
std::vector<RankReport> decode_rank_reports(std::string_view bytes);

}  // namespace tutti
