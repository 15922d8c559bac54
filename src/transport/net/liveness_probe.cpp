#include "transport/net/liveness_probe.hpp"

namespace tutti {
namespace {

/// Usually this rank leaves within this time too, and never has to ask.
constexpr std::chrono::milliseconds kDelay{100};

}  // namespace

LivenessProbe::LivenessProbe(Control& control, const Secret& secret)
    : control_(control), present_(std::make_shared<std::atomic<bool>>(true)) {
  control_.serve(Topic::Network, [present = present_, mine = to_bytes(secret)](int /*from*/, const Bytes& asked) {
    return to_bytes(*present && asked == mine);
  });
}

void LivenessProbe::start(int peer, const Secret& secret, Error error) {
  checks_.push_back({peer, secret, std::move(error), Clock::now() + kDelay});
}

void LivenessProbe::tick() {
  checks_.remove_if([&](Check& check) { return has_left(check); });
}

bool LivenessProbe::has_left(Check& check) {
  if (!check.rpc) {
    if (Clock::now() < check.due) return false;
    check.rpc = control_.open_rpc(check.peer);
    check.rpc->ask(Topic::Network, to_bytes(check.secret));
  }
  const std::optional<Bytes> present = check.rpc->answer();
  const std::optional<DisconnectReason> reason = check.rpc->disconnect_reason();
  if (!present && !reason) return false;
  if (present ? *present == to_bytes(true) : reason != DisconnectReason::Closed) throw Error(check.error);
  return true;
}

}  // namespace tutti
