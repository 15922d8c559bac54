#include "watchdog/error_broadcast.hpp"

#include "base/log.hpp"
#include "transport/bootstrap/tree.hpp"

namespace tutti {
namespace {

constexpr std::chrono::milliseconds kPromptAnswer{150};
constexpr std::size_t kMaxDeliveries = 32;

}  // namespace

ErrorBroadcast::ErrorBroadcast(Control& control, const WatchdogRequest& notice, std::optional<int> sender)
    : control_(control),
      notice_(encode(notice)),
      is_of_fault_(std::holds_alternative<Error>(notice)),
      known_{control.rank(), sender.value_or(control.rank())} {
  tell_neighbours_of(control.rank());
}

void ErrorBroadcast::tell_neighbours_of(int rank) {
  for (const int neighbour : TreePlace(rank, control_.size()).neighbours())
    if (known_.insert(neighbour).second) to_tell_.push_back(neighbour);
}

bool ErrorBroadcast::advance(Clock::time_point now) noexcept try {
  for (auto delivery = deliveries_.begin(); delivery != deliveries_.end();)
    delivery =
        poll_delivery(delivery->first, delivery->second, now) ? deliveries_.erase(delivery) : std::next(delivery);
  for (; !to_tell_.empty() && deliveries_.size() < kMaxDeliveries; to_tell_.pop_front()) {
    std::unique_ptr<AsyncRpc> connection = control_.open_rpc(to_tell_.front());
    connection->ask(Topic::Watchdog, notice_);
    deliveries_[to_tell_.front()] = {std::move(connection), now};
  }
  return deliveries_.empty();
} catch (...) {
  log::warn("cannot tell the other ranks of the fault: {}", current_error().what());
  return true;
}

bool ErrorBroadcast::poll_delivery(int rank, Delivery& delivery, Clock::time_point now) {
  const std::optional<Bytes> answer = delivery.connection->answer();
  if (!answer && !delivery.connection->disconnect_reason() && now - delivery.sent_at < kPromptAnswer) return false;
  // A rank that is only stopped still finds the notice in its socket when it runs again.
  const Status status = answer ? decode_status(*answer) : Status{};
  const bool passes_it_on = is_of_fault_ ? status.fault.has_value() : !status.host_calls.empty();
  if (!passes_it_on) tell_neighbours_of(rank);
  return true;
}

}  // namespace tutti
