#include "rma/staged_client.hpp"

#include <sched.h>

#include <algorithm>

#include "base/log.hpp"
#include "base/thread.hpp"
#include "transport/net/backoff.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

/// A bulk write may take a request, and takes a round trip of its own. Up to this size, the request alone can carry the
/// data.
constexpr std::size_t kLargestInRequest = 128 << 10;
constexpr std::chrono::nanoseconds kShortestNap = 10us;
/// Covers the launch between two puts of a stream. Even the shortest nap lasts several times as long as that.
constexpr auto kSpinAfterRequest = 200us;
constexpr auto kNapInLongWrite = 100us;

}  // namespace

StagedRmaClient::StagedRmaClient(Resources& resources, Launcher& launcher, Fault& fault)
    : control_(resources.control),
      device_(resources.device),
      launcher_(launcher),
      backlog_word_(resources.workspace->backlog_word()),
      fault_(fault),
      bounce_buffer_(device_, control_.size()),
      server_(device_, control_.rank(), control_.size(), [this](int rank) { return control_.describe(rank); }),
      last_landings_(control_.size()) {
  control_.serve(Topic::Rma, [this](int from, const Bytes& request) {
    if (BulkPath* const path = bulk_path_) path->wake();
    return server_.answer(from, request);
  });
}

void StagedRmaClient::stop() {
  control_.serve(Topic::Rma,
                 [](int, const Bytes&) -> Bytes { fail(ncclRemoteError, "the peer is destroying its communicator"); });
  std::unique_lock lock(mutex_);
  stopping_ = true;
  wakeup_.notify_one();
  lock.unlock();
  if (thread_.joinable()) thread_.join();
}

void StagedRmaClient::write(RemoteAddress target, const std::byte* source, std::size_t bytes) {
  if (BulkPath* const path = bulk_path_; path != nullptr && bytes > kLargestInRequest)
    return write_in_bulk(*path, target, source, bytes);
  for (std::size_t at = 0; at < bytes; at += BounceBuffer::kBytes) {
    const Bytes piece = bounce_buffer_.read(source + at, std::min(BounceBuffer::kBytes, bytes - at));
    call(Opcode::Write, {target.peer, target.region, target.offset + at}, piece.size(), piece);
  }
}

void StagedRmaClient::write_in_bulk(BulkPath& path, RemoteAddress target, const std::byte* source, std::size_t bytes) {
  // The peer's thread naps unless it has just had work. An empty write wakes it.
  std::atomic<Clock::time_point>& last_landing = last_landings_[target.peer];
  if (nap_after(Clock::now() - last_landing.load()) > 0ns)
    call(Opcode::Write, {target.peer, target.region, target.offset + bytes}, 0);
  const std::shared_ptr<BulkWrite> write(new BulkWrite{target, source, bytes});
  path.start(write);
  await(path, *write);
  last_landing = Clock::now();
  if (write->state == BulkWrite::State::Refused) server_.fail_as_gone(target.peer);
  if (!has_written_in_bulk_.exchange(true)) log::info("large puts are staged through host memory and the network");
}

/// It polls, because the link is idle from the landing until this thread has noticed.
void StagedRmaClient::await(BulkPath& path, const BulkWrite& write) {
  const Clock::time_point start = Clock::now();
  while (write.state == BulkWrite::State::Moving) {
    if (fault_.raised() || stopping_) {
      path.cancel();
      fault_.check();
      fail(ncclInvalidUsage, "the communicator has been destroyed");
    }
    if (nap_after(Clock::now() - start) == 0ns)
      sched_yield();
    else
      std::this_thread::sleep_for(kNapInLongWrite);
  }
}

void StagedRmaClient::read(std::byte* target, RemoteAddress source, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += BounceBuffer::kBytes) {
    const std::size_t wanted = std::min(BounceBuffer::kBytes, bytes - at);
    const Bytes piece = call(Opcode::Read, {source.peer, source.region, source.offset + at}, wanted);
    if (piece.size() != wanted) fail(ncclRemoteError, "a peer sent {} bytes of {}", piece.size(), wanted);
    bounce_buffer_.write(target + at, piece);
  }
}

void StagedRmaClient::store(RemoteAddress target, std::uint64_t value) {
  call(Opcode::Store, target, sizeof value, to_bytes(value));
}

std::uint64_t StagedRmaClient::load(RemoteAddress source) {
  return from_bytes<std::uint64_t>(call(Opcode::Load, source, sizeof(std::uint64_t)));
}

void StagedRmaClient::send_message(int peer, const Bytes& message) {
  call(Opcode::Message, {peer}, message.size(), message);
}

Bytes StagedRmaClient::call(Opcode opcode, RemoteAddress address, std::size_t bytes, const Bytes& payload) {
  const Bytes request = to_bytes(StagedRmaHeader{opcode, address.region, address.offset, bytes}) + payload;
  return address.peer == control_.rank() ? server_.answer(address.peer, request)
                                         : control_.request_again(address.peer, Topic::Rma, request, fault_);
}

void StagedRmaClient::prepare_for_kernels() {
  const std::lock_guard lock(mutex_);
  if (!requests_) requests_.emplace(device_, Place::Device);
}

ProxyChannel StagedRmaClient::proxy_channel(int peer, std::uint64_t region) {
  prepare_for_kernels();
  const std::lock_guard lock(mutex_);
  if (!thread_.joinable()) thread_ = start_thread("tutti-rma", [this] { serve_kernels(); });
  auto route = std::ranges::find_if(
      routes_, [&](RemoteAddress address) { return address.peer == peer && address.region == region; });
  if (route == routes_.end()) route = routes_.insert(route, {peer, region});
  return {requests_->queue(), static_cast<RouteId>(route - routes_.begin())};
}

void StagedRmaClient::wake() {
  const std::lock_guard lock(mutex_);
  launcher_.count_backlog_in(backlog_word_);
  counts_backlog_ = woken_ = true;
  wakeup_.notify_one();
}

void StagedRmaClient::serve_kernels() {
  std::unique_lock lock(mutex_);
  Backoff backoff;
  backoff.note_work(Clock::now());
  try {
    while (!stopping_ && !fault_.raised()) {
      if (const auto taken = requests_->take()) {
        const Request& request = taken->request;
        const RemoteAddress target{routes_.at(request.route).peer, routes_[request.route].region, request.target};
        lock.unlock();
        write(target, reinterpret_cast<const std::byte*>(request.source), request.bytes);  // NOLINT(*-int-to-ptr)
        lock.lock();
        taken->receipt.finish();
        woken_ = true;
      }
      const Clock::time_point now = Clock::now();
      if (std::exchange(woken_, false)) {
        backoff.note_work(now);
      } else if (backoff.idle(now) < kSpinAfterRequest) {
        lock.unlock();
        sched_yield();
        lock.lock();
      } else {
        const bool expects_more = counts_backlog_ && launcher_.has_backlog();
        wakeup_.wait_for(lock, expects_more ? kShortestNap : std::max(kShortestNap, backoff.nap(now)));
      }
    }
  } catch (...) {
    fault_.raise(current_error());  // The watchdog then stops the kernel that is waiting for this request.
  }
}

}  // namespace tutti
