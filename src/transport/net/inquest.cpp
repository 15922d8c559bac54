#include "transport/net/inquest.hpp"

namespace tutti {
namespace {

/// Usually this rank leaves within this time too, and never has to ask.
constexpr std::chrono::milliseconds kDelay{100};

}  // namespace

Inquest::Inquest(Control& control, const Secret& secret)
    : control_(control), present_(std::make_shared<std::atomic<bool>>(true)) {
  control_.serve(Topic::Network, [present = present_, mine = to_bytes(secret)](int /*from*/, const Bytes& asked) {
    return to_bytes(*present && asked == mine);
  });
}

void Inquest::open(int peer, const Secret& secret, Error error) {
  cases_.push_back({peer, secret, std::move(error), Clock::now() + kDelay});
}

void Inquest::tick() {
  cases_.remove_if([&](Case& about) { return has_left(about); });
}

bool Inquest::has_left(Case& about) {
  if (!about.rpc) {
    if (Clock::now() < about.due) return false;
    about.rpc = control_.open_rpc(about.peer);
    about.rpc->ask(Topic::Network, to_bytes(about.secret));
  }
  const std::optional<Bytes> present = about.rpc->answer();
  const std::optional<DisconnectReason> reason = about.rpc->disconnect_reason();
  if (!present && !reason) return false;
  if (present ? *present == to_bytes(true) : reason != DisconnectReason::Closed) throw Error(about.error);
  return true;
}

}  // namespace tutti
