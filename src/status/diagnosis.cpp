#include <algorithm>
#include <cmath>
#include <set>

#include "status/job_status.hpp"
#include "transport/bootstrap/peer_table.hpp"
#include "watchdog/wait_meter.hpp"

namespace tutti {
namespace {

constexpr double kStuckSeconds = 5;
constexpr double kLeastLateness = 0.05;
/// A difference must be this many times what sampling alone would give.
constexpr double kSignificant = 3;
constexpr double kLeastBacklog = 0.1;
constexpr double kBacklogOverUsual = 3;

using Findings = std::vector<Finding>;

std::string describe_rank(const CommunicatorStatus& communicator, int rank) {
  const auto report = communicator.ranks.find(rank);
  const MissingRank place = report != communicator.ranks.end() ? MissingRank{report->second.host, report->second.pid}
                                                               : communicator.missing.at(rank);
  return place.host.empty() ? text("rank {}", rank) : text("rank {} ({}, pid {})", rank, place.host, place.pid);
}

std::string describe_some(const CommunicatorStatus& communicator, const std::vector<int>& ranks) {
  return ranks.size() == 1 ? describe_rank(communicator, ranks.front()) : describe_ranks(ranks);
}

/// The upper median.
double usual_wait_share(const CommunicatorStatus& communicator) {
  std::vector<double> shares;
  for (const auto& [rank, report] : communicator.ranks) shares.push_back(report.activity.wait_share);
  const auto middle = shares.begin() + std::ssize(shares) / 2;
  std::ranges::nth_element(shares, middle);
  return *middle;
}

void find_errors(const CommunicatorStatus& communicator, Findings& findings) {
  std::vector<int> ranks;
  for (const auto& [rank, report] : communicator.ranks)
    if (report.activity.error_code != ncclSuccess) ranks.push_back(rank);
  if (ranks.empty()) return;
  const std::string& first = communicator.ranks.at(ranks.front()).activity.error;
  findings.push_back({Finding::Kind::Error, ranks, text("{} failed: {}", describe_ranks(ranks), first)});
}

void find_missing(const CommunicatorStatus& communicator, Findings& findings) {
  std::vector<int> left;
  std::vector<int> silent;
  for (const auto& [rank, missing] : communicator.missing) (missing.has_left ? left : silent).push_back(rank);
  if (!left.empty())
    findings.push_back(
        {Finding::Kind::Left, left, text("exited, or left the communicator: {}", describe_some(communicator, left))});
  if (!silent.empty())
    findings.push_back({Finding::Kind::Unresponsive, silent,
                        text("no answer, so stopped or cut off: {}", describe_some(communicator, silent))});
}

/// Ranks wait for each other in chains, so the cause is an awaited rank that is not waiting itself.
void find_stuck(const CommunicatorStatus& communicator, Findings& findings) {
  std::vector<int> waiters;
  std::set<int> awaited;
  double longest = 0;
  std::uint64_t collectives = 0;
  for (const auto& [rank, report] : communicator.ranks) {
    const Activity& activity = report.activity;
    if (activity.waiting_seconds < kStuckSeconds) continue;
    waiters.push_back(rank);
    awaited.insert(activity.awaited.begin(), activity.awaited.end());
    longest = std::max(longest, activity.waiting_seconds);
    collectives = std::max(collectives, activity.collectives);
  }
  if (waiters.empty()) return;
  std::vector<int> causes;
  for (int rank = 0; rank < communicator.size; ++rank) {
    const auto report = communicator.ranks.find(rank);
    const Activity* const activity = report != communicator.ranks.end() ? &report->second.activity : nullptr;
    if (activity != nullptr && !activity->awaited.empty()) continue;
    if (awaited.contains(rank) || (activity != nullptr && activity->collectives < collectives)) causes.push_back(rank);
  }
  const std::string wait = text("{} for {:.0f} s", describe_ranks(waiters), longest);
  if (causes.empty())
    findings.push_back({Finding::Kind::Stuck, waiters, text("stuck, and waiting for each other: {}", wait)});
  else
    findings.push_back(
        {Finding::Kind::Stuck, causes, text("stuck: {}, awaited by {}", describe_some(communicator, causes), wait)});
}

void find_bad_links(const CommunicatorStatus& communicator, Findings& findings) {
  std::vector<double> backlogs;
  std::size_t links = 0;
  for (const auto& [rank, report] : communicator.ranks) {
    links += report.network.links;
    for (const LinkHealth& link : report.network.notable) backlogs.push_back(link.backlog_share);
  }
  // The lower median. A link that is not listed has no backlog.
  std::ranges::sort(backlogs, std::greater());
  const double usual = links / 2 < backlogs.size() ? backlogs[links / 2] : 0;
  for (const auto& [rank, report] : communicator.ranks) {
    for (const LinkHealth& link : report.network.notable) {
      const std::string ends =
          text("from {} to {}", describe_rank(communicator, rank), describe_rank(communicator, link.peer));
      if (link.is_broken)
        findings.push_back({Finding::Kind::BrokenLink,
                            {rank, link.peer},
                            text("broken link, still being retried: {}: {}", ends, link.last_cause)});
      else if (link.backlog_share >= std::max(kLeastBacklog, kBacklogOverUsual * usual))
        findings.push_back({Finding::Kind::SlowLink,
                            {rank, link.peer},
                            text("slow link: {} over {} has data queued {:.0f}% of the time, and most links {:.0f}%",
                                 ends, link.devices, 100 * link.backlog_share, 100 * usual)});
    }
  }
}

void find_late(const CommunicatorStatus& communicator, Findings& findings) {
  const double samples = 2 * WaitMeter::kMemorySeconds * WaitMeter::kSamplesPerSecond;
  const double usual = usual_wait_share(communicator);
  for (const auto& [rank, report] : communicator.ranks) {
    const double own = report.activity.wait_share;
    const double noise = std::sqrt(std::max(0.0, usual * (1 - usual) + own * (1 - own)) / samples);
    if (usual - own >= std::max(kLeastLateness, kSignificant * noise) && own <= usual / 2)
      findings.push_back({Finding::Kind::Late,
                          {rank},
                          text("late: {} keeps the others waiting for {:.0f}% of the time",
                               describe_rank(communicator, rank), 100 * (usual - own))});
  }
}

}  // namespace

Diagnosis diagnose(const CommunicatorStatus& communicator) {
  Diagnosis diagnosis;
  Findings& findings = diagnosis.findings;
  find_errors(communicator, findings);
  find_missing(communicator, findings);
  find_stuck(communicator, findings);
  find_bad_links(communicator, findings);
  if (findings.empty()) find_late(communicator, findings);  // Any of those makes some rank look late.
  const double usual = usual_wait_share(communicator);
  for (const auto& [rank, report] : communicator.ranks)
    diagnosis.lateness[rank] = std::max(0.0, std::round(1000 * (usual - report.activity.wait_share)) / 1000);
  return diagnosis;
}

}  // namespace tutti
