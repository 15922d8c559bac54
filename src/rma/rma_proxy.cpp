#include "rma/rma_proxy.hpp"

#include <sched.h>

#include <cstring>

#include "base/limits.hpp"
#include "base/log.hpp"
#include "base/thread.hpp"
#include "transport/net/backoff.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

static_assert(sizeof(RmaOperation) <= MessageRings::kHeaderBytes);

/// A client's kernels make no host call, so only a look at their queues notices them.
constexpr std::chrono::nanoseconds kAlertNap = 20us;
constexpr auto kWaitWorthReporting = 10ms;
constexpr int kMessagesInATurn = 8;

bool has_payload(const RmaOperation& operation) {
  return operation.kind == RmaOperation::Kind::Put || operation.kind == RmaOperation::Kind::Write;
}

}  // namespace

RmaProxy::RmaProxy(Primitives& primitives)
    : rma_(primitives.rma()),
      rings_(primitives),
      pinned_word_(rma_.device.allocate(kWord, Place::Host)),
      thread_(start_thread("tutti-rma-proxy", [this] { run(); })) {}

RmaProxy::~RmaProxy() {
  std::unique_lock held = lock();
  stopping_ = true;
  wakeup_.notify_one();
  held.unlock();
  thread_.join();
}

void RmaProxy::settle() {
  const Clock::time_point deadline = Clock::now() + 1s;
  std::unique_lock held = lock();
  const std::uint64_t before = idle_passes_;
  for (; idle_passes_ == before && !rma_.fault.raised() && Clock::now() < deadline; held = lock()) {
    wakeup_.notify_one();
    held.unlock();
    std::this_thread::sleep_for(kAlertNap);
  }
}

void RmaProxy::add(Client& client) {
  clients_.push_back(&client);
  wakeup_.notify_one();
}

void RmaProxy::remove(Client& client) { std::erase(clients_, &client); }

void RmaProxy::submit(int peer, const RmaOperation& operation, std::function<void()> on_done,
                      std::optional<NetRegions> direct) {
  const auto [entry, is_new] = busy_peers_.try_emplace(peer);
  if (is_new) entry->second.last_progress = Clock::now();
  entry->second.unsent.push_back({operation, std::move(on_done), direct});
}

void RmaProxy::start(std::shared_ptr<BulkWrite> write) {
  const auto [peer, region, offset] = write->target;
  const auto held = lock();
  submit(peer, {.kind = RmaOperation::Kind::Write, .remote = {region, offset}, .bytes = write->bytes});
  busy_peers_.at(peer).unsent.back().write = std::move(write);
  wakeup_.notify_one();
}

void RmaProxy::cancel() {
  const auto held = lock();
  for (auto& [rank, peer] : busy_peers_)
    std::erase_if(peer.unsent, [](const Queued& queued) { return queued.write != nullptr; });
}

/// Without the lock, since the thread may hold that while it waits for the caller's. A wake-up that is missed costs a
/// nap.
void RmaProxy::wake() {
  if (rma_.network() != nullptr) rma_.network()->wake();
  woken_ = true;
  wakeup_.notify_one();
}

/// Without clients it still serves peers, whose device communicators may outlive this rank's.
void RmaProxy::run() {
  Backoff backoff;
  for (;;) {
    std::unique_lock held = mutex_.lock_after_others();
    if (stopping_) return;
    const Clock::time_point now = Clock::now();
    if (progress() || woken_.exchange(false)) {
      backoff.note_work(now);
    } else if (const std::chrono::nanoseconds nap = backoff.nap(now); nap > 0ns) {
      wakeup_.wait_for(held, clients_.empty() ? nap : kAlertNap);
    } else {
      held.unlock();
      sched_yield();
    }
  }
}

bool RmaProxy::progress() {
  if (rma_.fault.raised()) {
    for (Client* const client : clients_) client->discard();
    return false;
  }
  bool active = false;
  try {
    if (!clients_.empty() && rma_.network() != nullptr) rma_.network()->wake();  // An RDMA write wakes nobody.
    for (Client* const client : clients_) active |= client->poll();
    for (auto next = busy_peers_.begin(); next != busy_peers_.end();) active |= send_to((next++)->first);
    for (int rank = 0; rank < rma_.control.size(); ++rank) active |= receive_from(rank);
  } catch (...) {
    raise(current_error());
  }
  if (!active && busy_peers_.empty()) ++idle_passes_;
  return active;
}

void RmaProxy::raise(const Error& error) {
  if (!rma_.fault.raise(error) || rma_.control.size() > 1) return;
  log::alert(error.what());  // A single rank has no watchdog to do these.
  rma_.resources.workspace->stop_kernels();
}

bool RmaProxy::send_to(int rank) {
  Peer& peer = busy_peers_.at(rank);
  int turns = 0;
  for (; turns < kMessagesInATurn && !peer.unsent.empty(); ++turns) {
    auto& [operation, on_done, direct, write] = peer.unsent.front();
    if (direct)
      rings_.put(rank, direct->source, operation.local.offset, direct->target, operation.remote.offset,
                 std::exchange(operation.bytes, 0));
    else if (!send_piece(rank, peer.unsent.front()))
      break;
    if (has_payload(operation) && operation.bytes > 0) continue;
    if (write)
      peer.writes.push_back(std::move(write));
    else if (operation.kind == RmaOperation::Kind::Get)
      peer.gets.push_back(std::move(on_done));
    else if (on_done)
      peer.leaving.emplace_back(rings_.last_ticket(rank), std::move(on_done));
    peer.unsent.pop_front();
  }
  for (; !peer.leaving.empty() && rings_.has_left(peer.leaving.front().first); ++turns) {
    peer.leaving.front().second();
    peer.leaving.pop_front();
  }

  if (peer.unsent.empty() && peer.leaving.empty() && peer.gets.empty() && peer.writes.empty())
    busy_peers_.erase(rank);
  else if (turns > 0)
    peer.last_progress = Clock::now();
  else if (Clock::now() - peer.last_progress > kWaitWorthReporting)
    rma_.report_waiting_for(rank);
  return turns > 0;
}

bool RmaProxy::send_piece(int rank, Queued& queued) {
  RmaOperation& operation = queued.operation;
  const std::optional<MessageRings::Message> message = rings_.next_to(rank);
  if (!message || (has_payload(operation) && message->room.empty())) return false;
  RmaOperation piece = operation;
  if (has_payload(operation)) {
    piece.bytes = std::min(operation.bytes, message->room.size());
    const auto read = [&](const std::byte* source, bool /*on_host*/ = false) {
      rma_.device.copy(message->room.data(), source, piece.bytes);
    };
    if (queued.write)
      read(queued.write->source + piece.local.offset);
    else
      rma_.staged.server().access(piece.local.region, piece.local.offset, piece.bytes, read);
    operation.local.offset += piece.bytes;
    operation.remote.offset += piece.bytes;
    operation.bytes -= piece.bytes;
    piece.value = operation.bytes == 0 ? 1 : 0;
  }
  std::memcpy(message->header, &piece, sizeof piece);
  rings_.send(rank, has_payload(piece) ? piece.bytes : 0);
  return true;
}

bool RmaProxy::receive_from(int rank) {
  int turns = 0;
  for (; turns < kMessagesInATurn; ++turns) {
    const std::optional<MessageRings::Message> message = rings_.next_from(rank);
    if (!message) break;
    RmaOperation operation{};
    std::memcpy(&operation, message->header, sizeof operation);
    try {
      rings_.consume(rank, apply(rank, operation, message->room));
    } catch (const Error& error) {
      fail(error.code(), "a one-sided operation of {} failed: {}", rma_.control.describe(rank), error.what());
    }
  }
  return turns > 0;
}

/// `operation` is as its sender saw it, so its remote end is here. A put or an add that nobody awaits may come after
/// its memory has gone, and is then dropped.
std::size_t RmaProxy::apply(int rank, const RmaOperation& operation, std::span<const std::byte> payload) {
  const auto write = [&](const std::byte* source) {
    rma_.staged.server().access_if_registered(
        operation.remote.region, operation.remote.offset, operation.bytes,
        [&](std::byte* target, bool) { copy_to_target(rma_.device, target, source, operation.bytes); });
  };
  using enum RmaOperation::Kind;
  if (operation.kind == Put && operation.bytes <= payload.size()) {
    write(payload.data());
    return operation.bytes;
  }
  if (operation.kind == Write && operation.bytes <= payload.size()) {
    // Memory never comes back, so if the last piece finds it, all did.
    const bool has_landed = rma_.staged.server().try_access(
        operation.remote.region, operation.remote.offset, operation.bytes,
        [&](std::byte* target, bool) { copy_to_target(rma_.device, target, payload.data(), operation.bytes); });
    if (operation.value != 0) submit(rank, {.kind = WriteDone, .value = has_landed ? 1U : 0U});
    return operation.bytes;
  }
  if (operation.kind == PutValue && operation.bytes <= kWord) {
    std::memcpy(pinned_word_->data(), &operation.value, kWord);
    write(pinned_word_->data());
  } else if (operation.kind == Add) {
    add_to(operation.remote, operation.value);
  } else if (operation.kind == Get) {
    submit(rank, {Put, operation.remote, operation.local, operation.bytes});
    submit(rank, {GetDone});
  } else if (!finish(rank, operation)) {
    fail(ncclRemoteError, "its message is garbled");
  }
  return 0;
}

bool RmaProxy::finish(int rank, const RmaOperation& answer) {
  const auto found = busy_peers_.find(rank);
  if (found == busy_peers_.end()) return false;
  Peer& peer = found->second;
  if (answer.kind == RmaOperation::Kind::GetDone && !peer.gets.empty()) {
    peer.gets.front()();
    peer.gets.pop_front();
  } else if (answer.kind == RmaOperation::Kind::WriteDone && !peer.writes.empty()) {
    peer.writes.front()->state = answer.value != 0 ? BulkWrite::State::Landed : BulkWrite::State::Refused;
    peer.writes.pop_front();
  } else {
    return false;
  }
  peer.last_progress = Clock::now();
  return true;
}

/// Only this thread adds to this rank's words, so on a GPU two copies will do. Each copy of a put has ended by now.
void RmaProxy::add_to(RmaOperation::Address word, std::uint64_t value) {
  if (word.offset % kWord != 0) fail(ncclInvalidArgument, "a signal at offset {} is misaligned", word.offset);
  rma_.staged.server().access_if_registered(word.region, word.offset, kWord, [&](std::byte* at, bool on_host) {
    if (on_host) {
      std::atomic_ref(*reinterpret_cast<std::uint64_t*>(at)).fetch_add(value, std::memory_order_release);
      return;
    }
    auto* const copy = reinterpret_cast<std::uint64_t*>(pinned_word_->data());
    rma_.device.copy(copy, at, kWord);
    *copy += value;
    rma_.device.copy(at, copy, kWord);
  });
}

}  // namespace tutti
