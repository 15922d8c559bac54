// Where a process lists its ranks, so that it can report on them, and ask their peers for the rest of the job.
#pragma once
#include <functional>
#include <memory>

#include "status/rank_report.hpp"

namespace tutti {

class StatusBoard;

/// Lists one rank while it lives. The process's first starts the RAS service, and its last ends it.
class StatusListing {
 public:
  /// `report` fills in what Control does not know. It runs on other threads, and must not wait for a peer.
  StatusListing(Control& control, const Settings& settings, std::function<RankReport()> report);
  StatusListing(const StatusListing&) = delete;
  StatusListing& operator=(const StatusListing&) = delete;
  ~StatusListing();

 private:
  Control& control_;
  std::shared_ptr<StatusBoard> board_;
};

}  // namespace tutti
