#include "watchdog/host_call_table.hpp"

#include <algorithm>

namespace tutti {
namespace {

constexpr std::size_t kFailuresKept = 64;

}  // namespace

void HostCallTable::begin(HostCall call) {
  latest_[call.id.series] = call.id.number;
  if (const std::optional<Error> failure = failure_of(call.id)) call.fault->raise(*failure);
  const bool needs_running_peers = call.fault == &fault_;
  const bool ends_with_communicator = call.stage == HostCall::Stage::Gather && !fault_.raised();
  calls_.push_back({{std::move(call), needs_running_peers, settings_, control_, peers_}, ends_with_communicator});
}

void HostCallTable::end(HostCallId id) {
  calls_.erase(std::ranges::find(calls_, id, [](const Waiting& each) { return each.monitor.call().id; }));
}

HostCallMonitor& HostCallTable::find(HostCallId id) {
  return std::ranges::find(calls_, id, [](const Waiting& each) { return each.monitor.call().id; })->monitor;
}

void HostCallTable::stop(const Error& reason) {
  for (const Waiting& each : calls_) each.monitor.call().fault->raise(reason);
}

void HostCallTable::fail(const HostCallFailure& failure, std::optional<int> sender) {
  if (failure_of(failure.call)) return;
  if (failures_.size() == kFailuresKept) failures_.pop_front();
  failures_.push_back(failure);
  broadcasts_.push_back({failure.call, {control_, failure, sender}});
}

std::optional<Error> HostCallTable::failure_of(HostCallId id) const {
  const auto found = std::ranges::find(failures_, id, &HostCallFailure::call);
  return found != failures_.end() ? std::optional(found->error) : std::nullopt;
}

bool HostCallTable::is_broadcasting(HostCallId id) const {
  const auto found = std::ranges::find(broadcasts_, id, &PendingBroadcast::call);
  return found != broadcasts_.end() && Clock::now() < found->began + ErrorBroadcast::kLongestDelay;
}

std::vector<std::string> HostCallTable::poll(Clock::time_point now) {
  broadcasts_.remove_if([](PendingBroadcast& each) { return each.broadcast.advance(Clock::now()); });
  std::vector<std::string> warnings;
  for (auto& [monitor, ends_with_communicator] : calls_) {
    const HostCall& call = monitor.call();
    if (ends_with_communicator && fault_.raised()) {
      call.fault->raise(fault_.error());
    } else if (const std::optional<Error> failure = failure_of(call.id)) {
      if (!is_broadcasting(call.id)) call.fault->raise(*failure);
    } else {
      try {
        if (std::optional<std::string> warning = monitor.poll(now)) warnings.push_back(std::move(*warning));
      } catch (const Error& error) {
        if (call.fault == &fault_) throw;
        fail({call.id, error});
      }
    }
  }
  return warnings;
}

void HostCallTable::on_status(int rank, const Status& status, Clock::time_point now) {
  for (const HostCallStatus& call_status : status.host_calls) {
    if (call_status.failure) fail({call_status.call, *call_status.failure}, rank);
    for (Waiting& each : calls_)
      if (each.monitor.call().id == call_status.call) each.monitor.on_answer(rank, call_status, now);
  }
}

HostCallStatus HostCallTable::status_of(HostCallId id) const {
  for (const Waiting& each : calls_)
    if (each.monitor.call().id == id) return {id, HostCallState::Waiting, each.monitor.wait_status(), failure_of(id)};
  const auto latest = latest_.find(id.series);
  const bool has_made = latest != latest_.end() && latest->second >= id.number;
  return {id, has_made ? HostCallState::Done : HostCallState::NotCalled, {}, failure_of(id)};
}

std::vector<HostCallId> HostCallTable::waiting() const {
  std::vector<HostCallId> ids;
  for (const Waiting& each : calls_) ids.push_back(each.monitor.call().id);
  return ids;
}

}  // namespace tutti
