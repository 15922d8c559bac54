#include "watchdog/departure_monitor.hpp"

#include <thread>

#include "base/log.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestFarewell = 300ms;
constexpr auto kFarewellPoll = 200us;
/// Some programs end by _exit(), and their ranks do not all get there at once.
constexpr auto kGrace = 700ms;

}  // namespace

void DepartureMonitor::send_farewell(Farewell farewell) const {
  try {
    const std::unique_ptr<AsyncRpc> watcher =
        control_.open_rpc((control_.rank() + control_.size() - 1) % control_.size());
    watcher->ask(Topic::Watchdog, encode(farewell));
    const Clock::time_point deadline = Clock::now() + kLongestFarewell;
    while (!watcher->answer() && !watcher->disconnect_reason() && Clock::now() < deadline)
      std::this_thread::sleep_for(kFarewellPoll);
  } catch (const Error& error) {
    log::info("{}", error.what());
  }
}

void DepartureMonitor::poll(Clock::time_point now) {
  const bool is_expected = ended_by_next_ < begun_;
  if (is_expected) peers_.queue_probe(next_);
  const std::optional<std::string> departure = is_expected ? peers_.departure(next_, now) : std::nullopt;
  if (!departure) return gone_since_.reset();
  if (!gone_since_) gone_since_ = now;
  if (now - *gone_since_ >= kGrace)
    fail(ncclRemoteError, "{} before ncclDevCommDestroy, so kernels may be waiting for it", *departure);
}

}  // namespace tutti
