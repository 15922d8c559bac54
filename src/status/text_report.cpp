#include "base/settings.hpp"
#include "status/job_status.hpp"
#include "transport/bootstrap/peer_table.hpp"

namespace tutti {
namespace {

constexpr int kMostRanksListed = 16;

std::string describe_state(const Activity& activity) {
  if (activity.state != RankState::Running) return activity.state == RankState::Left ? "left" : "aborted or revoked";
  if (activity.error_code != ncclSuccess) return "failed";
  if (activity.awaited.empty()) return "running";
  return text("waiting {:.1f} s for {}", activity.waiting_seconds, describe_ranks(activity.awaited));
}

std::string list_ranks(const CommunicatorStatus& communicator, const std::map<int, double>& late) {
  constexpr std::string_view kLine = "  {:>5}  {:<28}  {:>5}  {:>5}  {:<28}  {}\n";
  const auto percent = [](double share) { return text("{:.0f}%", 100 * share); };
  std::string lines = text(kLine, "rank", "host, pid", "waits", "late", "state", "last call");
  for (const auto& [rank, report] : communicator.ranks) {
    const Activity& activity = report.activity;
    lines +=
        text(kLine, rank, text("{}, {}", report.host, report.pid), percent(activity.wait_share), percent(late.at(rank)),
             describe_state(activity), activity.last_call.empty() ? "none" : activity.last_call);
  }
  return lines;
}

std::string list_healed_links(const CommunicatorStatus& communicator) {
  std::string lines;
  for (const auto& [rank, report] : communicator.ranks)
    for (const LinkHealth& link : report.network.notable)
      if (link.times_healed > 0)
        lines += text("  healed: the link from rank {} to rank {}, {} time{}, last after: {}\n", rank, link.peer,
                      link.times_healed, link.times_healed == 1 ? "" : "s", link.last_cause);
  return lines;
}

}  // namespace

std::string text_report(const JobStatus& job, bool verbose) {
  std::string report = text("Tutti " TUTTI_VERSION ", standing in for NCCL {}\n", describe_version(NCCL_VERSION_CODE));
  for (const auto& [hash, communicator] : job.communicators) {
    const Diagnosis diagnosis = diagnose(communicator);
    const std::string name = communicator.name.empty() ? text("{:08x}", hash >> 32) : quote(communicator.name);
    report +=
        text("\ncommunicator {}: {} ranks{}\n", name, communicator.size, diagnosis.findings.empty() ? ", healthy" : "");
    for (const Finding& finding : diagnosis.findings) report += text("  {}\n", finding.message);
    report += list_healed_links(communicator);
    if (verbose || communicator.size <= kMostRanksListed) report += list_ranks(communicator, diagnosis.lateness);
  }
  return report;
}

}  // namespace tutti
