#include "watchdog/roll_calls.hpp"

#include <algorithm>

namespace tutti {
namespace {

constexpr std::size_t kFailuresKept = 64;

}  // namespace

void RollCalls::begin(HostCall call) {
  latest_[call.id.series] = call.id.number;
  if (const std::optional<Error> failure = failure_of(call.id)) call.fault->raise(*failure);
  const bool needs_running_peers = call.fault == &fault_;
  const bool ends_with_communicator = call.stage == HostCall::Stage::Gather && !fault_.raised();
  calls_.push_back({{std::move(call), needs_running_peers, settings_, control_, peers_}, ends_with_communicator});
}

void RollCalls::end(HostCallId id) {
  calls_.erase(std::ranges::find(calls_, id, [](const Waiting& each) { return each.roll.call().id; }));
}

RollCall& RollCalls::find(HostCallId id) {
  return std::ranges::find(calls_, id, [](const Waiting& each) { return each.roll.call().id; })->roll;
}

void RollCalls::stop(const Error& reason) {
  for (const Waiting& each : calls_) each.roll.call().fault->raise(reason);
}

void RollCalls::fail(const HostCallFailure& failure, std::optional<int> teller) {
  if (failure_of(failure.call)) return;
  if (failures_.size() == kFailuresKept) failures_.pop_front();
  failures_.push_back(failure);
  announcements_.push_back({failure.call, {control_, failure, teller}});
}

std::optional<Error> RollCalls::failure_of(HostCallId id) const {
  const auto found = std::ranges::find(failures_, id, &HostCallFailure::call);
  return found != failures_.end() ? std::optional(found->error) : std::nullopt;
}

bool RollCalls::is_announcing(HostCallId id) const {
  const auto found = std::ranges::find(announcements_, id, &Announcement::call);
  return found != announcements_.end() && Clock::now() < found->began + Herald::kLongestDelay;
}

std::vector<std::string> RollCalls::look(Clock::time_point now) {
  announcements_.remove_if([](Announcement& each) { return each.herald.advance(Clock::now()); });
  std::vector<std::string> warnings;
  for (auto& [roll, ends_with_communicator] : calls_) {
    const HostCall& call = roll.call();
    if (ends_with_communicator && fault_.raised()) {
      call.fault->raise(fault_.error());
    } else if (const std::optional<Error> failure = failure_of(call.id)) {
      if (!is_announcing(call.id)) call.fault->raise(*failure);
    } else {
      try {
        if (std::optional<std::string> warning = roll.look(now)) warnings.push_back(std::move(*warning));
      } catch (const Error& error) {
        if (call.fault == &fault_) throw;
        fail({call.id, error});
      }
    }
  }
  return warnings;
}

void RollCalls::on_status(int rank, const Status& status, Clock::time_point now) {
  for (const Participation& participation : status.host_calls) {
    if (participation.failure) fail({participation.call, *participation.failure}, rank);
    for (Waiting& each : calls_)
      if (each.roll.call().id == participation.call) each.roll.on_answer(rank, participation, now);
  }
}

Participation RollCalls::participation(HostCallId id) const {
  for (const Waiting& each : calls_)
    if (each.roll.call().id == id) return {id, Presence::Waiting, each.roll.lateness(), failure_of(id)};
  const auto latest = latest_.find(id.series);
  const bool has_made = latest != latest_.end() && latest->second >= id.number;
  return {id, has_made ? Presence::Done : Presence::Absent, {}, failure_of(id)};
}

std::vector<HostCallId> RollCalls::waiting() const {
  std::vector<HostCallId> ids;
  for (const Waiting& each : calls_) ids.push_back(each.roll.call().id);
  return ids;
}

}  // namespace tutti
