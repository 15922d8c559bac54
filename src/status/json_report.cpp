#include <ctime>

#include "base/json.hpp"
#include "base/settings.hpp"
#include "protocols/names.hpp"
#include "status/job_status.hpp"

namespace tutti {
namespace {

std::string local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> written{};
  return {written.data(), std::strftime(written.data(), written.size(), "%F %T", localtime_r(&now, &parts))};
}

JsonOutput to_json(const LinkHealth& link) {
  return {{"peer", link.peer},
          {"devices", link.devices},
          {"broken", link.is_broken},
          {"times_healed", link.times_healed},
          {"last_cause", link.last_cause},
          {"backlog_share", link.backlog_share}};
}

JsonOutput to_json(const RankReport& report, double lateness) {
  const Activity& activity = report.activity;
  JsonOutput counts;
  for (const Kind kind : kCollectiveKinds)
    counts[std::string(name_of(kind))] = activity.calls.at(static_cast<std::size_t>(kind));
  JsonOutput links = JsonOutput::array();
  for (const LinkHealth& link : report.network.notable) links.push_back(to_json(link));
  return {{"rank", report.rank},
          {"host", report.host},
          {"pid", report.pid},
          {"cuda_dev", report.device},
          {"nvml_dev", report.device},
          {"status",
           {{"init_state", 0},
            {"async_error", activity.error_code},
            {"finalize_called", false},
            {"destroy_flag", activity.state == RankState::Left},
            {"abort_flag", activity.state == RankState::Stopped || activity.state == RankState::Aborted}}},
          {"collective_counts", counts},
          {"error", activity.error},
          {"last_call", activity.last_call},
          {"waiting_for", activity.awaited},
          {"waiting_seconds", activity.waiting_seconds},
          {"wait_share", activity.wait_share},
          {"lateness", lateness},
          {"links", links}};
}

JsonOutput to_json(int rank, const MissingRank& missing) {
  return {
      {"rank", rank},       {"host", missing.host},
      {"pid", missing.pid}, {"cuda_dev", -1},
      {"nvml_dev", -1},     {"status", {{"unresponsive", !missing.has_left}, {"considered_dead", missing.has_left}}}};
}

JsonOutput to_json(std::uint64_t hash, const CommunicatorStatus& communicator) {
  static constexpr std::array kKinds{"error", "left", "unresponsive", "stuck", "broken_link", "slow_link", "late"};
  const Diagnosis diagnosis = diagnose(communicator);
  JsonOutput json{{"hash", text("{:#x}", hash)},
                  {"secondary_hash", "0x0:0x0"},
                  {"name", communicator.name},
                  {"size", communicator.size},
                  {"ranks_count", communicator.ranks.size()},
                  {"missing_ranks_count", communicator.missing.size()}};
  for (const char* const list : {"findings", "ranks", "missing_ranks"}) json[list] = JsonOutput::array();
  for (const Finding& finding : diagnosis.findings)
    json["findings"].push_back({{"kind", kKinds.at(static_cast<std::size_t>(finding.kind))},
                                {"ranks", finding.ranks},
                                {"message", finding.message}});
  for (const auto& [rank, report] : communicator.ranks)
    json["ranks"].push_back(to_json(report, diagnosis.lateness.at(rank)));
  for (const auto& [rank, missing] : communicator.missing) json["missing_ranks"].push_back(to_json(rank, missing));
  return json;
}

}  // namespace

std::string json_report(const JobStatus& job) {
  JsonOutput communicators = JsonOutput::array();
  for (const auto& [hash, communicator] : job.communicators) communicators.push_back(to_json(hash, communicator));
  return dump({{"nccl_version", describe_version(NCCL_VERSION_CODE)},
               {"tutti_version", TUTTI_VERSION},
               {"cuda_runtime_version", 0},
               {"cuda_driver_version", 0},
               {"timestamp", local_time()},
               {"communicators_count", communicators.size()},
               {"communicators", communicators},
               {"ras", {{"collection_time_sec", job.seconds}, {"timeouts_count", job.unanswered}}}},
              2) +
         '\n';
}

}  // namespace tutti
