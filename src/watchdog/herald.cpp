#include "watchdog/herald.hpp"

#include "base/log.hpp"
#include "transport/bootstrap/tree.hpp"

namespace tutti {
namespace {

constexpr std::chrono::milliseconds kPromptAnswer{150};
constexpr std::size_t kMaxErrands = 32;

}  // namespace

Herald::Herald(Control& control, const WatchdogRequest& notice, std::optional<int> teller)
    : control_(control),
      notice_(encode(notice)),
      is_of_fault_(std::holds_alternative<Error>(notice)),
      known_{control.rank(), teller.value_or(control.rank())} {
  tell_neighbours_of(control.rank());
}

void Herald::tell_neighbours_of(int rank) {
  for (const int neighbour : TreePlace(rank, control_.size()).neighbours())
    if (known_.insert(neighbour).second) to_tell_.push_back(neighbour);
}

bool Herald::advance(Clock::time_point now) noexcept try {
  for (auto errand = errands_.begin(); errand != errands_.end();)
    errand = follow_up(errand->first, errand->second, now) ? errands_.erase(errand) : std::next(errand);
  for (; !to_tell_.empty() && errands_.size() < kMaxErrands; to_tell_.pop_front()) {
    std::unique_ptr<AsyncRpc> line = control_.open_rpc(to_tell_.front());
    line->ask(Topic::Watchdog, notice_);
    errands_[to_tell_.front()] = {std::move(line), now};
  }
  return errands_.empty();
} catch (...) {
  log::warn("cannot tell the other ranks of the fault: {}", current_error().what());
  return true;
}

bool Herald::follow_up(int rank, Errand& errand, Clock::time_point now) {
  const std::optional<Bytes> answer = errand.line->answer();
  if (!answer && !errand.line->disconnect_reason() && now - errand.sent_at < kPromptAnswer) return false;
  // A rank that is only stopped still finds the notice in its socket when it runs again.
  const Status status = answer ? decode_status(*answer) : Status{};
  const bool passes_it_on = is_of_fault_ ? status.fault.has_value() : !status.host_calls.empty();
  if (!passes_it_on) tell_neighbours_of(rank);
  return true;
}

}  // namespace tutti
