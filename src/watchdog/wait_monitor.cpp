#include "watchdog/wait_monitor.hpp"

#include <algorithm>
#include <atomic>
#include <tutti/watch.hpp>

namespace tutti {
namespace {

using namespace std::chrono_literals;

/// A peer may leave after its last call while its bytes are still on their way, or just as a kernel reports the wait.
constexpr auto kWaitGrace = 350ms;
constexpr int kReportsOfProof = 4;
/// Its connections close behind those bytes, so this limit matters only if their end is lost on the way.
constexpr auto kWaitGraceInFlight = 10s;
/// A host that was silent before a wait began may be back, and its links about to heal.
constexpr auto kTimeToHeal = 2s;
constexpr auto kWaitEndsUnseenFor = 1s;

}  // namespace

WaitMonitor::WaitMonitor(std::uint64_t* awaited, InFlight in_flight, const Control& control,
                         const FlightRecorder& recorder, PeerMonitor& peers)
    : awaited_(awaited), in_flight_(std::move(in_flight)), control_(control), recorder_(recorder), peers_(peers) {}

void WaitMonitor::poll(Clock::time_point now) {
  // Calls on one communicator run in order, so a new one means that every earlier wait is over.
  if (std::exchange(calls_seen_, recorder_.calls_read()) != recorder_.calls_read()) waits_.clear();
  std::erase_if(waits_, [now](const auto& entry) { return now - entry.second.seen_at > kWaitEndsUnseenFor; });
  if (waits_.empty()) since_.reset();
  is_fresh_ = false;

  for (int rank = 0; rank < control_.size(); ++rank) {
    if (load_relaxed(awaited_ + rank) == 0) continue;
    if (std::atomic_ref(awaited_[rank]).exchange(0, std::memory_order_relaxed) == AbortHandle::kDisagrees)
      fail(ncclInvalidUsage,
           "{} found that {} passed other windows or offsets. With NCCL_WIN_COLL_SYMMETRIC, all ranks must pass the "
           "same offsets in the same windows",
           describe_waiter(), control_.describe(rank));
    on_report(rank, now);
  }
}

void WaitMonitor::on_report(int rank, Clock::time_point now) {
  is_fresh_ = true;
  if (!since_) since_ = now;
  const auto [entry, is_new] = waits_.try_emplace(rank);
  Wait& wait = entry->second;
  wait.seen_at = now;

  const std::optional<std::string> departure = peers_.departure(rank, now);
  if (!departure || (peers_.is_silent(rank) && now - *since_ < kTimeToHeal)) {
    wait.reports_since_gone = 0;
    if (!is_new) peers_.queue_probe(rank);  // Most waits are short, and cost no traffic.
    return;
  }
  if (wait.reports_since_gone++ == 0) wait.gone_since = now;
  const Clock::duration gone_for = now - wait.gone_since;
  if (in_flight_ && gone_for < kWaitGraceInFlight && !peers_.is_silent(rank) && in_flight_(rank))
    wait.reports_since_gone = 1;
  if (wait.reports_since_gone >= kReportsOfProof && gone_for >= kWaitGrace)
    fail(ncclRemoteError, "{}. It was awaited by {}", *departure, describe_waiter());
}

bool WaitMonitor::has_new_report() const {
  return std::any_of(awaited_, awaited_ + control_.size(),
                     [](const std::uint64_t& word) { return load_relaxed(&word) != 0; });
}

std::vector<int> WaitMonitor::awaited_ranks() const {
  std::vector<int> ranks;
  for (const auto& [rank, wait] : waits_) ranks.push_back(rank);
  return ranks;
}

std::string WaitMonitor::describe_waiter() const {
  const std::string self = control_.describe(control_.rank());
  return recorder_.last_call() ? text("{} in {}", self, describe(*recorder_.last_call())) : self;
}

}  // namespace tutti
