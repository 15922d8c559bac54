#include "status/status_board.hpp"

#include <unistd.h>

#include <mutex>
#include <set>

#include "base/immortal.hpp"
#include "base/log.hpp"
#include "status/ras_server.hpp"
#include "watchdog/roll_call.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestCollection = 900ms;
constexpr auto kLongestSecondTry = 300ms;

using Process = std::tuple<std::uint64_t, std::string, int>;

Process process_of(const Identity& identity) { return {identity.host, identity.host_name, identity.pid}; }

}  // namespace

class StatusBoard {
 public:
  static std::shared_ptr<StatusBoard> shared() {
    struct Current {
      std::mutex mutex;
      std::weak_ptr<StatusBoard> board;
      pid_t process = 0;  // A forked child inherits the object without its thread.
    };
    auto& current = immortal<Current>();
    const std::lock_guard lock(current.mutex);
    std::shared_ptr<StatusBoard> board = current.process == getpid() ? current.board.lock() : nullptr;
    if (!board) current.board = board = std::make_shared<StatusBoard>();
    current.process = getpid();
    return board;
  }

  void add(Control& control, const Settings& settings, std::function<RankReport()> report) {
    const std::lock_guard lock(mutex_);
    ranks_[&control] = std::move(report);
    if (!settings.ras_enable || std::exchange(has_tried_to_serve_, true)) return;
    try {
      server_.emplace(ras_address(settings), [this] { return collect(); });
    } catch (const Error& error) {
      log::warn("tutti status and ncclras will not reach this process: {}", error.what());
    }
  }

  void remove(Control& control) {
    const std::scoped_lock lock(collecting_, mutex_);
    ranks_.erase(&control);
  }

  Bytes own_reports() {
    const std::lock_guard lock(mutex_);
    std::vector<RankReport> reports;
    for (const auto& [control, report_of] : ranks_) {
      RankReport& report = reports.emplace_back(report_of());
      report.communicator = control->hash();
      report.size = control->size();
      report.rank = control->rank();
      report.host = control->identity(report.rank).host_name;
      report.pid = control->identity(report.rank).pid;
    }
    return encode(reports);
  }

 private:
  JobStatus collect() {
    const std::lock_guard keeps_controls(collecting_);
    const Clock::time_point start = Clock::now();
    const std::vector<Control*> controls = listed();
    const std::vector<RollCallEntry> entries = ask_processes(controls);
    JobStatus job;
    add_reports(own_reports(), job);
    std::set<Process> silent;
    for (const RollCallEntry& entry : entries) {
      if (entry.answer) add_reports(*entry.answer, job);
      if (!entry.answer && !entry.has_exited) silent.insert(process_of(entry.control->identity(entry.rank)));
    }
    job.list_missing();
    for (const Control* control : controls) identify_missing(*control, silent, job);
    job.unanswered = static_cast<int>(silent.size());
    job.seconds = std::chrono::duration<double>(Clock::now() - start).count();
    return job;
  }

  /// Each process that shares a communicator with this one reports on all of its own. So it is asked through only one,
  /// unless it has left that one.
  static std::vector<RollCallEntry> ask_processes(const std::vector<Control*>& controls) {
    std::map<Process, std::vector<RollCallEntry>> ways;
    for (Control* control : controls)
      for (int rank = 0; rank < control->size(); ++rank)
        ways[process_of(control->identity(rank))].push_back({control, rank});
    for (const Control* control : controls) ways.erase(process_of(control->identity(control->rank())));
    std::vector<RollCallEntry> entries;
    entries.reserve(ways.size());
    for (const auto& [process, through] : ways) entries.push_back(through.front());
    call_roll(entries, Topic::Status, {}, kLongestCollection);

    std::vector<RollCallEntry> again;
    for (const RollCallEntry& entry : entries) {
      const std::vector<RollCallEntry>& through = ways.at(process_of(entry.control->identity(entry.rank)));
      if (entry.has_exited) again.insert(again.end(), through.begin() + 1, through.end());
    }
    call_roll(again, Topic::Status, {}, kLongestSecondTry);
    entries.insert(entries.end(), again.begin(), again.end());
    return entries;
  }

  std::vector<Control*> listed() {
    const std::lock_guard lock(mutex_);
    std::vector<Control*> controls;
    for (const auto& [control, report] : ranks_) controls.push_back(control);
    return controls;
  }

  static void add_reports(const Bytes& reports, JobStatus& job) {
    for (const RankReport& report : decode_rank_reports(reports)) job.add(report);
  }

  static void identify_missing(const Control& control, const std::set<Process>& silent, JobStatus& job) {
    for (auto& [rank, missing] : job.communicators.at(control.hash()).missing) {
      const Identity& identity = control.identity(rank);
      missing = {identity.host_name, identity.pid, !silent.contains(process_of(identity))};
    }
  }

  std::mutex collecting_;
  std::mutex mutex_;  // Guards what follows. Peers' questions take only this one.
  std::map<Control*, std::function<RankReport()>> ranks_;
  bool has_tried_to_serve_ = false;
  std::optional<RasServer> server_;
};

StatusListing::StatusListing(Control& control, const Settings& settings, std::function<RankReport()> report)
    : control_(control), board_(StatusBoard::shared()) {
  board_->add(control, settings, std::move(report));
  control.serve(Topic::Status, [board = board_.get()](int, const Bytes&) { return board->own_reports(); });
}

StatusListing::~StatusListing() {
  control_.serve(Topic::Status, {});
  board_->remove(control_);
}

}  // namespace tutti
