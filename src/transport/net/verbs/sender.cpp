#include "transport/net/verbs/sender.hpp"

#include <algorithm>

namespace tutti {
namespace {

/// A shorter piece costs more in requests than a second adapter gains.
constexpr std::uint64_t kShortestStripe = 64 << 10;

}  // namespace

VerbsSender::VerbsSender(const NetContext& context, RailGroup& rails, const Dial& dial, PathKnowledge& knowledge,
                         SendQueue& queue)
    : context_(context), queue_(queue), dialer_(context, rails, dial, knowledge), next_(queue.first()) {}

bool VerbsSender::progress() {
  if (!dialer_.is_connected()) return false;
  const bool posted = post_waiting();
  return confirm_landed() || posted;
}

bool VerbsSender::post_waiting() {
  const std::size_t paths = dialer_.paths().size();
  for (; next_ < queue_.end(); ++next_) {
    const SendQueue::Op& op = queue_[next_];
    const RemoteRegion* const target = dialer_.find(op.route.target);
    if (target == nullptr || !stage_put(op, *target) || !stage_signal(op)) break;
    staged_bytes_ = 0;
    Posted& posted = in_flight_.emplace_back();
    for (std::size_t path = 0; path < paths; ++path) posted[path] = pair(path).budget().posted();
  }
  bool posted = false;
  for (std::size_t path = 0; path < paths; ++path) posted |= pair(path).post();
  return posted;
}

// Returns false if a queue is full. The next call goes on from there.
bool VerbsSender::stage_put(const SendQueue::Op& op, const RemoteRegion& target) {
  const Request& put = op.request;
  if (put.bytes == 0 || target.address == 0) return true;
  check_range(put.target, put.bytes, target.size);
  const auto source =
      reinterpret_cast<std::uintptr_t>(context_.regions.require(op.route.source, put.source, put.bytes));
  const std::size_t paths = dialer_.paths().size();
  const std::uint64_t stripe = (put.bytes / paths + kShortestStripe) / kShortestStripe * kShortestStripe;
  for (; staged_bytes_ < put.bytes; next_path_ = (next_path_ + 1) % paths) {
    QueuePair& next = pair(next_path_);
    if (!next.budget().has_room()) return false;
    const std::uint64_t longest = next.rail().port().attributes.max_msg_sz;
    const auto bytes = static_cast<std::uint32_t>(std::min({put.bytes - staged_bytes_, stripe, longest}));
    next.write({source + staged_bytes_, next.rail().registration(op.route.source).lkey},
               {target.address + put.target + staged_bytes_, target.keys[dialer_.paths()[next_path_].rail]}, bytes);
    staged_bytes_ += bytes;
    carried_data_.set(next_path_);
  }
  return true;
}

bool VerbsSender::stage_signal(const SendQueue::Op& op) {
  if (op.request.signal == Request::kNoSignal) return true;
  const std::size_t paths = dialer_.paths().size();
  const std::bitset<kMaxPaths> used = carried_data_.any() ? carried_data_ : 1;
  for (std::size_t path = 0; path < paths; ++path)
    if (used[path] && !pair(path).budget().has_room(used.count())) return false;
  const SignalMessage message{.sequence = signal_messages_++,
                              .op = next_,
                              .signal = op.request.signal,
                              .value = op.request.value,
                              .region = op.route.signals,
                              .copies = static_cast<std::uint16_t>(used.count()),
                              .follows_data = static_cast<std::uint16_t>(carried_data_.any())};
  for (std::size_t path = 0; path < paths; ++path)
    if (used[path]) pair(path).send(message);
  carried_data_.reset();
  return true;
}

bool VerbsSender::confirm_landed() {
  const auto has_landed = [&](const Posted& posted) {
    for (std::size_t path = 0; path < dialer_.paths().size(); ++path)
      if (pair(path).budget().completed() < posted[path]) return false;
    return true;
  };
  const std::size_t before = in_flight_.size();
  while (!in_flight_.empty() && has_landed(in_flight_.front())) in_flight_.pop_front();
  queue_.confirm(next_ - in_flight_.size());
  return in_flight_.size() != before;
}

}  // namespace tutti
