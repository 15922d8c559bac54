#include "transport/net/plugin/sender.hpp"

#include <algorithm>
#include <cstring>

namespace tutti {

using State = PluginConnection::State;

PluginSender::PluginSender(PluginSite& site, const Dial& dial, PluginHistory& history, SendQueue& queue)
    : site_(site),
      history_(history),
      queue_(queue),
      on_break_(dial.on_break),
      next_frame_(queue.first()),
      next_payload_(queue.first()),
      socket_(site.context,
              {dial.peer, dial.hello,
               [this](const Breakage& why) {
                 if (!peer_) on_break_(why);
               }},
              [this] { handshake(); }) {}

PluginSender::~PluginSender() {
  if (connection_ != nullptr) connection_->abandon();
}

void PluginSender::handshake() {
  if (socket_.is_open() && connection_ == nullptr) {
    if (const auto handles = handles_.read(socket_.socket()).message) {
      connection_ = &site_.setup.connect(*handles);
      connecting_since_ = Clock::now();
    }
  }
  if (socket_.is_open() && connection_ != nullptr && !peer_) peer_ = ready_.read(socket_.socket()).message;
}

bool PluginSender::is_open() const { return peer_ && connection_->state() == State::Open; }

void PluginSender::fail(const std::string& cause) {
  history_.failure = cause;
  on_break_({devices(), cause});
}

bool PluginSender::check_connection() {
  if (connection_ != nullptr && connection_->state() == State::Failed) fail(connection_->failure());
  return is_open();
}

void PluginSender::tick() {
  socket_.tick();
  const double limit = site_.context.settings.heartbeat_seconds;
  if (!check_connection() && connection_ != nullptr && history_.failure.empty() &&
      Clock::now() - connecting_since_ > from_seconds(limit))
    fail(text("the plugin did not connect in {} seconds", limit));
  quiet_ticks_ = has_unsent() ? std::min(quiet_ticks_ + 1, 2) : 0;
}

bool PluginSender::progress() {
  if (!check_connection()) return false;
  const std::shared_ptr<void> current = site_.port.make_current();
  try {
    bool active = post_frames();
    active |= post_payloads();
    active |= release_sent();
    if (active) quiet_ticks_ = 0;
    return active;
  } catch (const PluginFailure& failure) {
    fail(failure.what());
    return true;
  }
}

bool PluginSender::is_carried(const SendQueue::Op& op) const {
  return op.request.bytes == 0 || (op.request.bytes <= kLargestCarriedPayload && peer_->uses_gpu_memory == 0 &&
                                   !site_.context.regions.is_on_gpu(op.route.source));
}

bool PluginSender::post_frames() {
  if (next_frame_ == queue_.end() || batches_.size() == kFrameSlots) return false;
  const std::span<std::byte> slot = connection_->slot(batches_posted_);
  std::size_t used = 0;
  std::uint64_t number = next_frame_;
  for (; number < queue_.end(); ++number) {
    const SendQueue::Op& op = queue_[number];
    const Request& put = op.request;
    const std::size_t carried = is_carried(op) ? put.bytes : 0;
    const PluginFrame frame{
        op.route.target,          op.route.signals, put.target, static_cast<std::uint32_t>(put.bytes),
        is_carried(op) ? 1U : 0U, put.signal,       put.value};
    if (used + sizeof frame + carried > slot.size()) break;
    std::memcpy(slot.data() + used, &frame, sizeof frame);
    used += sizeof frame;
    if (carried != 0) site_.context.regions.read(op.route.source, put.source, slot.subspan(used, carried));
    used += carried;
  }
  history_.has_sent = true;
  void* const request = connection_->post_frames(slot.first(used));
  if (request == nullptr) return false;
  batches_.push_back({request, std::exchange(next_frame_, number)});
  ++batches_posted_;
  return true;
}

bool PluginSender::post_payloads() {
  const std::uint64_t before = next_payload_;
  for (; next_payload_ < next_frame_; ++next_payload_) {
    const SendQueue::Op& op = queue_[next_payload_];
    if (is_carried(op)) continue;
    if (puts_.size() == kMostPayloads) break;
    std::byte* const source = site_.context.regions.require(op.route.source, op.request.source, op.request.bytes);
    PluginConnection::Payload payload{site_.memories.at(op.route.source), {source, op.request.bytes}};
    if (!connection_->post(payload)) break;
    puts_.push_back({payload, next_payload_});
  }
  return next_payload_ != before;
}

// A send that is complete may not have arrived yet, so only the peer's report confirms an op.
bool PluginSender::release_sent() {
  while (!batches_.empty() && connection_->test_frames(batches_.front().request)) batches_.pop_front();
  while (!puts_.empty() && connection_->is_complete(puts_.front().payload)) puts_.pop_front();
  const std::uint64_t before = queue_.released();
  queue_.release(std::min(batches_.empty() ? next_frame_ : batches_.front().first_op,
                          puts_.empty() ? next_payload_ : puts_.front().op));
  return queue_.released() != before;
}

}  // namespace tutti
