#include "transport/net/verbs/signal_message.hpp"

#include "base/error.hpp"

namespace tutti {

void SignalReorderBuffer::add(const SignalMessage& message) {
  if (message.sequence - next_ >= kWindow)
    fail(ncclRemoteError, "signal {} arrived when {} was due", message.sequence, next_);
  SignalMessage& held = waiting_.try_emplace(message.sequence, message).first->second;
  if (held.copies == 0) fail(ncclRemoteError, "signal {} arrived too many times", message.sequence);
  --held.copies;
}

void SignalReorderBuffer::publish(const Regions& regions) {
  for (auto first = waiting_.begin(); first != waiting_.end(); first = waiting_.erase(first), ++next_) {
    const SignalMessage& message = first->second;
    if (message.sequence != next_ || message.copies != 0) return;
    regions.signal(message.region, message.signal, message.value);
    applied_ = message.op + 1;
  }
}

}  // namespace tutti
