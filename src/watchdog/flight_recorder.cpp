#include "watchdog/flight_recorder.hpp"

#include "base/text.hpp"
#include "protocols/names.hpp"

namespace tutti {
namespace {

constexpr std::chrono::seconds kPruneInterval{3};
constexpr std::size_t kRunsAlwaysKept = 1024;  // For a peer that is slow to make its calls.

}  // namespace

std::string describe(const NumberedCall& call) {
  return text("call #{}, {}", call.number + 1, describe(call.signature));
}

template <class Change>
void FlightRecorder::change_all(Change change) {
  change(collectives_);
  runs_ = collectives_.run_count();
  for (auto* histories : {&sends_, &receives_})
    for (auto& [peer, history] : *histories) {
      change(history);
      runs_ += history.run_count();
    }
}

void FlightRecorder::read_log() {
  // Bounded, in case kernels write as fast as this reads.
  for (std::uint64_t count = 0; count < 2 * CallLog::kEntries; ++count) {
    const std::optional<LoggedCall> call = reader_.next();
    if (!call) return;
    History& history = history_of(call->signature);
    runs_ -= history.run_count();
    history.add(*call);
    runs_ += history.run_count();
    last_call_ = {history.range().end - 1, call->signature};
    ++calls_read_;
    ++counts_.at(static_cast<std::size_t>(call->signature.kind));
    if (runs_ > kMaxRuns + sends_.size() + receives_.size())
      change_all([](History& each) { each.forget_older_half(); });
  }
}

void FlightRecorder::prune(Clock::time_point now) {
  if (now < next_prune_) return;
  next_prune_ = now + kPruneInterval;
  change_all([](History& each) { each.age(kRunsAlwaysKept); });
}

const History& FlightRecorder::find(const std::map<int, History>& histories, int peer) const {
  const auto found = histories.find(peer);
  return found == histories.end() ? nothing_ : found->second;
}

History& FlightRecorder::history_of(const Signature& call) {
  if (!is_transfer(call.kind)) return collectives_;
  return (call.kind == Kind::Send ? sends_ : receives_)[call.peer];
}

}  // namespace tutti
