#include "transport/net/plugin/receiver.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <cstring>

#include "backend/host_memory.hpp"
#include "base/log.hpp"
#include "transport/bootstrap/socket.hpp"

namespace tutti {
namespace {

using State = PluginConnection::State;

/// The socket's end and the plugin's last data, or its error, take different ways and so come in either order.
constexpr int kTicksOfGrace = 5;
/// Beyond this the sender is held back, by posting no receives for its frames.
constexpr std::size_t kMostWaitingOps = 1024;

}  // namespace

PluginReceiver::PluginReceiver(PluginSite& site, std::set<PluginReceiver*>& polled, const DataHello& hello,
                               Descriptor socket)
    : site_(site),
      polled_(polled),
      peer_(static_cast<int>(hello.rank)),
      connection_(site.setup.listen()),
      applied_(hello.first) {
  keep_alive(socket, site.context.settings.heartbeat_seconds);
  // The sender writes nothing more, so any event is the socket's end.
  socket_.emplace(site.context.proxy, std::move(socket), EPOLLIN, site.context.fault,
                  [this](std::uint32_t) { close_socket(); });
  polled_.insert(this);
}

PluginReceiver::~PluginReceiver() {
  polled_.erase(this);
  connection_.abandon();
}

void PluginReceiver::close_socket() {
  socket_.reset();
  quiet_ticks_ = 0;
  connection_.abandon();
}

bool PluginReceiver::may_deliver() const { return socket_ || (is_ready_ && quiet_ticks_ < kTicksOfGrace); }

Error PluginReceiver::failure() const {
  const Control& control = site_.context.control;
  return {ncclRemoteError, text("the link from {} to {} over {} is broken, and a plugin's cannot be healed: {}",
                                control.describe(peer_), control.describe(control.rank()), site_.port.name, failure_)};
}

std::uint64_t PluginReceiver::applied() const {
  if (!failure_.empty() && !is_fenced_) throw failure();
  return applied_;
}

// A receive that is posted stays posted. That is safe only because a link on which anything was sent is never replayed.
void PluginReceiver::fence() {
  is_fenced_ = true;
  close_socket();
}

void PluginReceiver::tick() {
  quiet_ticks_ = std::min(quiet_ticks_ + 1, kTicksOfGrace);
  // Many plugins report a sender's leaving as an error. It is one only if the sender is still there.
  if (!failure_.empty() && socket_ && quiet_ticks_ == kTicksOfGrace) throw failure();
}

void PluginReceiver::handshake() {
  const State state = connection_.state();
  if (!socket_ || state == State::New) return;
  if (state == State::Failed) {
    log::alert_once(text("{} cannot take a connection: {}", site_.port.name, connection_.failure()));
    return close_socket();
  }
  const auto send = [this](const auto& message) {
    if (socket_ && send_some(socket_->descriptor(), &message, sizeof message).bytes != sizeof message) close_socket();
  };
  if (!std::exchange(has_sent_handles_, true)) send(connection_.handles());
  is_ready_ = state == State::Open;
  if (is_ready_) send(PluginReady{static_cast<std::uint8_t>(site_.port.uses_gpu_memory)});
}

bool PluginReceiver::progress() {
  if (!is_ready_) handshake();
  if (!is_ready_ || is_fenced_) return false;
  const auto move_payloads = [this] {
    const bool applied = apply_landed();
    return post_payloads() || applied;
  };
  bool active = false;
  // Each batch is acted on before the next is looked for. The last turn posts the receives again, which ends the loop.
  for (bool took = true; took;) {
    // A sender that has left makes the receives for further frames fail, while its last payloads may still be landing.
    took = failure_.empty() && attempt([this] { return take_frames(); }, failure_);
    active |= took;
    if (payload_failure_.empty()) active |= attempt(move_payloads, payload_failure_);
    if (failure_.empty()) failure_ = payload_failure_;
  }
  if (active) quiet_ticks_ = 0;
  return active;
}

template <class Step>
bool PluginReceiver::attempt(const Step& step, std::string& failure) {
  try {
    if (connection_.state() == State::Failed) throw PluginFailure(ncclSystemError, connection_.failure());
    return step();
  } catch (const PluginFailure& error) {
    failure = error.what();
    return true;
  } catch (const Error& error) {
    throw site_.context.link_error(peer_, site_.port.name, text("it sent a bad frame: {}", error.what()));
  }
}

// Batches that have come are taken first, since posting may fail once the sender has left.
bool PluginReceiver::take_frames() {
  if (const auto bytes = receives_.empty() ? std::nullopt : connection_.test_frames(receives_.front())) {
    const std::uint64_t number = slots_posted_ - receives_.size();
    const std::span<const std::byte> slot = connection_.slot(number);
    receives_.pop_front();
    check_range(0, *bytes, slot.size());
    parse(slot.first(*bytes), number);
    return true;
  }
  if (ops_.size() >= kMostWaitingOps) return false;
  const std::uint64_t first_in_use = held_slots_.empty() ? slots_posted_ - receives_.size() : held_slots_.front();
  for (; slots_posted_ < first_in_use + kFrameSlots; ++slots_posted_) {
    void* const request = connection_.post_frames(connection_.slot(slots_posted_));
    if (request == nullptr) break;
    receives_.push_back(request);
  }
  return false;
}

void PluginReceiver::parse(std::span<const std::byte> batch, std::uint64_t slot) {
  const auto take = [&](std::size_t bytes) {
    if (bytes > batch.size()) fail(ncclRemoteError, "it is cut short");
    return std::exchange(batch, batch.subspan(bytes)).first(bytes);
  };
  do {
    PluginFrame frame;
    std::memcpy(&frame, take(sizeof frame).data(), sizeof frame);
    const std::span<const std::byte> carried = take(frame.carries_payload != 0 ? frame.bytes : 0);
    ops_.push_back({frame, carried});
    if (!carried.empty()) held_slots_.push_back(slot);
  } while (!batch.empty());
}

PluginConnection::Payload PluginReceiver::destination_of(const PluginFrame& frame) {
  if (std::byte* const target = site_.context.regions.locate(frame.target_region, frame.target, frame.bytes))
    return {site_.memories.at(frame.target_region), {target, frame.bytes}};
  if (!site_.sink) site_.sink = std::make_unique<HostMemory>(SendQueue::kLongestOp);
  check_range(0, frame.bytes, site_.sink->size());
  return {site_.sink.get(), {site_.sink->data(), frame.bytes}};
}

bool PluginReceiver::post_payloads() {
  const std::size_t before = ops_posted_;
  for (; ops_posted_ < ops_.size(); ++ops_posted_) {
    Op& op = ops_[ops_posted_];
    if (op.frame.carries_payload != 0) continue;
    op.payload = destination_of(op.frame);
    if (payloads_ == kMostPayloads || !connection_.post(op.payload)) break;
    ++payloads_;
  }
  return ops_posted_ != before;
}

// Payloads may land in any order. Taking ops in theirs keeps a signal behind all data before it.
bool PluginReceiver::apply_landed() {
  const Regions& regions = site_.context.regions;
  const std::uint64_t before = applied_;
  for (; ops_posted_ > 0; --ops_posted_, ++applied_, ops_.pop_front()) {
    Op& op = ops_.front();
    const PluginFrame& frame = op.frame;
    if (frame.carries_payload == 0) {
      if (!connection_.is_complete(op.payload)) break;
      --payloads_;
    } else if (!op.carried.empty()) {
      regions.write(frame.target_region, frame.target, op.carried);
      held_slots_.pop_front();
    }
    if (frame.signal != Request::kNoSignal) regions.signal(frame.signal_region, frame.signal, frame.value);
  }
  return applied_ != before;
}

}  // namespace tutti
