#include "rma/courier.hpp"

#include <algorithm>

#include "base/thread.hpp"
#include "transport/net/backoff.hpp"

namespace tutti {

Courier::Courier(Control& control, Device& device, Fault& fault)
    : control_(control),
      device_(device),
      fault_(fault),
      bay_(device, control.size()),
      depot_(device, control.rank(), control.size(), [&control](int rank) { return control.describe(rank); }) {
  if (control.size() == 1) return;
  control_.serve(Topic::Segment, [this](int from, const Bytes& request) { return depot_.answer(from, request); });
}

Courier::~Courier() {
  control_.serve(Topic::Segment,
                 [](int, const Bytes&) -> Bytes { fail(ncclRemoteError, "the peer is destroying its communicator"); });
  std::unique_lock lock(relaying_);
  leaving_ = true;
  roused_.notify_one();
  lock.unlock();
  if (thread_.joinable()) thread_.join();
}

void Courier::write(Spot target, const std::byte* source, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += LoadingBay::kBytes) {
    const Bytes piece = bay_.pick_up(source + at, std::min(LoadingBay::kBytes, bytes - at));
    ask(Errand::Write, {target.peer, target.region, target.offset + at}, piece.size(), piece);
  }
}

void Courier::read(std::byte* target, Spot source, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += LoadingBay::kBytes) {
    const std::size_t wanted = std::min(LoadingBay::kBytes, bytes - at);
    const Bytes piece = ask(Errand::Read, {source.peer, source.region, source.offset + at}, wanted);
    if (piece.size() != wanted) fail(ncclRemoteError, "a peer sent {} bytes of {}", piece.size(), wanted);
    bay_.deliver(target + at, piece);
  }
}

void Courier::store(Spot target, std::uint64_t value) { ask(Errand::Store, target, sizeof value, to_bytes(value)); }

std::uint64_t Courier::load(Spot source) {
  return from_bytes<std::uint64_t>(ask(Errand::Load, source, sizeof(std::uint64_t)));
}

void Courier::post(int peer, const Bytes& letter) { ask(Errand::Letter, {peer}, letter.size(), letter); }

Bytes Courier::ask(Errand errand, Spot spot, std::size_t bytes, const Bytes& payload) {
  const Bytes request = to_bytes(Order{errand, spot.region, spot.offset, bytes}) + payload;
  return spot.peer == control_.rank() ? depot_.answer(spot.peer, request)
                                      : control_.request_again(spot.peer, Topic::Segment, request, fault_);
}

void Courier::prepare_for_kernels() {
  const std::lock_guard lock(relaying_);
  if (!requests_) requests_.emplace(device_, Place::Device);
}

Relay Courier::relay(int peer, std::uint64_t region) {
  prepare_for_kernels();
  const std::lock_guard lock(relaying_);
  if (!thread_.joinable()) thread_ = start_thread("tutti-courier", [this] { serve_kernels(); });
  auto route = std::ranges::find_if(routes_, [&](Spot spot) { return spot.peer == peer && spot.region == region; });
  if (route == routes_.end()) route = routes_.insert(route, {peer, region});
  return {requests_->queue(), static_cast<RouteId>(route - routes_.begin())};
}

void Courier::wake() {
  const std::lock_guard lock(relaying_);
  woken_ = true;
  roused_.notify_one();
}

void Courier::serve_kernels() {
  constexpr std::chrono::nanoseconds kShortestNap = std::chrono::microseconds(10);
  std::unique_lock lock(relaying_);
  Backoff backoff;
  backoff.note_work(Clock::now());
  try {
    while (!leaving_ && !fault_.raised()) {
      if (const auto taken = requests_->take()) {
        const Request& request = taken->request;
        const Spot target{routes_.at(request.route).peer, routes_[request.route].region, request.target};
        lock.unlock();
        write(target, reinterpret_cast<const std::byte*>(request.source), request.bytes);  // NOLINT(*-int-to-ptr)
        lock.lock();
        taken->receipt.finish();
        woken_ = true;
      }
      if (std::exchange(woken_, false))
        backoff.note_work(Clock::now());
      else
        roused_.wait_for(lock, std::max(kShortestNap, backoff.nap(Clock::now())));
    }
  } catch (...) {
    fault_.raise(current_error());  // The watchdog then stops the kernel that is waiting for this request.
  }
}

}  // namespace tutti
