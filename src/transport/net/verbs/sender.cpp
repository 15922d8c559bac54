#include "transport/net/verbs/sender.hpp"

#include <algorithm>

namespace tutti {
namespace {

/// A shorter piece costs more in requests than a second adapter gains.
constexpr std::uint64_t kShortestStripe = 64 << 10;

/// A peer that leaves breaks its queue pairs too. If its socket is still open this much later, it has not left.
constexpr std::chrono::milliseconds kTimeToLeave{250};

}  // namespace

VerbsSender::VerbsSender(const NetContext& context, Rails& rails, int peer)
    : context_(context),
      peer_(peer),
      pairs_(std::in_place, rails, QueuePair::kDeepest, peer),
      connection_(context, peer, [this] { handshake(); }) {}

void VerbsSender::add_route(RouteId id, const Network::Route& route) {
  unanswered_.emplace_back(id, route);
  handshake();
}

void VerbsSender::handshake() {
  if (connection_.is_open() && has_asked_) {
    const auto [reply, last] = reader_.read(connection_.socket());
    if (reply) on_route_reply(*reply);
    if (last.ended) connection_.end(last.error);
  }
  if (connection_.is_open() && !has_asked_ && !unanswered_.empty()) {
    const Network::Route& route = unanswered_.front().second;
    const RouteRequest request{pairs_->endpoints(), route.target, route.signals};
    connection_.send_whole(&request, sizeof request);
    has_asked_ = true;
  }
}

void VerbsSender::on_route_reply(const RouteReply& reply) {
  if (routes_.empty()) {
    try {
      pairs_->connect(reply.endpoints, context_.settings);
    } catch (const Error& error) {
      throw context_.link_error(peer_, (*pairs_)[0].rail().name(), error.what());
    }
    by_message_ = reply.wants_signal_messages != 0 || pairs_->size() > 1;
  }
  routes_.emplace(unanswered_.front().first, reply);
  unanswered_.pop_front();
  has_asked_ = false;
}

bool VerbsSender::progress() {
  if (connection_.has_ended()) {
    drop_all();
    return true;
  }
  if (failure_) return false;
  const bool posted = post_waiting();
  return finish_landed() || posted;
}

bool VerbsSender::post_waiting() {
  QueuePairSet& pairs = *pairs_;
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const ProxyOp& op = waiting_.front();
    const auto route = routes_.find(op.request.route);
    if (route == routes_.end() || !stage_put(op, route->second.target) || !stage_signal(op, route->second.signals))
      break;
    staged_bytes_ = 0;
    InFlight& entry = in_flight_.emplace_back(InFlight{op.receipt});
    for (std::size_t rail = 0; rail < pairs.size(); ++rail) entry.posted[rail] = pairs[rail].budget().posted();
  }
  bool posted = false;
  for (std::size_t rail = 0; rail < pairs.size(); ++rail) posted |= pairs[rail].post();
  return posted;
}

// Returns false if a queue is full. The next call goes on from there.
bool VerbsSender::stage_put(const ProxyOp& op, const RemoteRegion& target) {
  const Request& put = op.request;
  if (put.bytes == 0 || target.address == 0) return true;
  check_range(put.target, put.bytes, target.size);
  const auto source =
      reinterpret_cast<std::uintptr_t>(context_.regions.require(op.route.source, put.source, put.bytes));
  const std::size_t rails = pairs_->size();
  const std::uint64_t stripe = (put.bytes / rails + kShortestStripe) / kShortestStripe * kShortestStripe;
  for (; staged_bytes_ < put.bytes; next_rail_ = (next_rail_ + 1) % rails) {
    QueuePair& pair = (*pairs_)[next_rail_];
    if (!pair.budget().has_room()) return false;
    const std::uint64_t longest = pair.rail().port().attributes.max_msg_sz;
    const auto bytes = static_cast<std::uint32_t>(std::min({put.bytes - staged_bytes_, stripe, longest}));
    pair.write({source + staged_bytes_, pair.rail().registration(op.route.source).lkey},
               {target.address + put.target + staged_bytes_, target.keys[next_rail_]}, bytes);
    staged_bytes_ += bytes;
    carried_data_.set(next_rail_);
  }
  return true;
}

bool VerbsSender::stage_signal(const ProxyOp& op, const RemoteRegion& signals) {
  const Request& request = op.request;
  if (request.signal == Request::kNoSignal || signals.address == 0) return true;
  check_semaphore(request.signal, signals.size);
  if (by_message_) return stage_signal_messages(op);
  QueuePair& only = (*pairs_)[0];
  if (!only.budget().has_room()) return false;
  only.store({signals.address + request.signal, signals.keys[0]}, request.value);
  return true;
}

bool VerbsSender::stage_signal_messages(const ProxyOp& op) {
  QueuePairSet& pairs = *pairs_;
  const std::bitset<kMaxRails> rails = carried_data_.any() ? carried_data_ : 1;
  for (std::size_t rail = 0; rail < pairs.size(); ++rail)
    if (rails[rail] && !pairs[rail].budget().has_room()) return false;
  const SignalMessage message{.sequence = signal_messages_++,
                              .signal = op.request.signal,
                              .value = op.request.value,
                              .region = op.route.signals,
                              .copies = static_cast<std::uint16_t>(rails.count()),
                              .follows_data = static_cast<std::uint16_t>(carried_data_.any())};
  for (std::size_t rail = 0; rail < pairs.size(); ++rail)
    if (rails[rail]) pairs[rail].send(message);
  carried_data_.reset();
  return true;
}

bool VerbsSender::finish_landed() {
  const auto has_landed = [&](const InFlight& op) {
    for (std::size_t rail = 0; rail < pairs_->size(); ++rail)
      if ((*pairs_)[rail].budget().completed() < op.posted[rail]) return false;
    return true;
  };
  const std::size_t before = in_flight_.size();
  for (; !in_flight_.empty() && has_landed(in_flight_.front()); in_flight_.pop_front())
    in_flight_.front().receipt.finish();
  return in_flight_.size() != before;
}

void VerbsSender::drop_all() {
  pairs_.reset();  // First, so that the adapter has stopped reading the sources.
  for (; !in_flight_.empty(); in_flight_.pop_front()) in_flight_.front().receipt.finish();
  for (; !waiting_.empty(); waiting_.pop_front()) waiting_.front().receipt.finish();
}

void VerbsSender::complete(std::size_t rail, const ibv_wc& completion) {
  if (!pairs_ || failure_) return;
  QueuePair& pair = (*pairs_)[rail];
  if (completion.status == IBV_WC_SUCCESS)
    pair.complete(completion);
  else
    failure_ = {context_.link_error(peer_, pair.rail().name(), verbs().wc_status_str(completion.status)), Clock::now()};
}

void VerbsSender::tick() {
  connection_.tick();
  if (failure_ && !connection_.has_ended() && Clock::now() - failure_->since >= kTimeToLeave)
    context_.fault.raise(failure_->error);
}

}  // namespace tutti
