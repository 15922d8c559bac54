// A job's status, what it means, and its two printed forms. docs/status.md describes them.
#pragma once
#include <map>

#include "status/rank_report.hpp"
#include "transport/bootstrap/wire.hpp"

namespace tutti {

struct MissingRank {
  std::string host;  ///< Empty if the process that was asked is not in the communicator, and so does not know.
  int pid = 0;
  bool has_left = false;  ///< Otherwise it gave no answer.
};

struct CommunicatorStatus {
  std::string name;
  int size = 0;
  std::map<int, RankReport> ranks;
  std::map<int, MissingRank> missing;  ///< All the others.
};

struct JobStatus {
  std::map<std::uint64_t, CommunicatorStatus> communicators;  ///< By hash.
  double seconds = 0;                                         ///< That it took to collect.
  int unanswered = 0;                                         ///< Processes.

  void add(const RankReport& report) {
    CommunicatorStatus& communicator =
        communicators.try_emplace(report.communicator, CommunicatorStatus{report.name, report.size}).first->second;
    Reader::require(report.size == communicator.size);
    communicator.ranks[report.rank] = report;
  }

  /// Once all reports have been added.
  void list_missing() {
    for (auto& [hash, communicator] : communicators)
      for (int rank = 0; rank < communicator.size; ++rank)
        if (!communicator.ranks.contains(rank)) communicator.missing[rank];
  }
};

struct Finding {
  enum class Kind : std::uint8_t { Error, Left, Unresponsive, Stuck, BrokenLink, SlowLink, Late };

  Kind kind;
  std::vector<int> ranks;  ///< For a link, its sender and its receiver.
  std::string message;
};

struct Diagnosis {
  std::vector<Finding> findings;  ///< Gravest first. Empty for a healthy communicator.
  /// The share of the time by which each rank tends to arrive after the others: how much less it waits than most do.
  std::map<int, double> lateness;
};

Diagnosis diagnose(const CommunicatorStatus& communicator);

/// Only a verbose one has a line for each rank of a communicator of over 16.
std::string text_report(const JobStatus& job, bool verbose);
/// NCCL's RAS fields, and ours beside them.
std::string json_report(const JobStatus& job);

}  // namespace tutti
