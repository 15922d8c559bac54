#include "transport/net/verbs/sender.hpp"

#include <algorithm>

namespace tutti {
namespace {

/// A shorter piece costs more in requests than a second adapter gains.
constexpr std::uint64_t kShortestStripe = 64 << 10;

/// A peer that leaves breaks its queue pairs too. If its socket is still open this much later, it has not left.
constexpr std::chrono::milliseconds kTimeToLeave{250};

}  // namespace

VerbsSender::VerbsSender(const Site& site, Rails& rails, int peer)
    : site_(site),
      peer_(peer),
      pairs_(std::in_place, rails, QueuePair::kDeepest, peer),
      outlet_(site, peer, [this] { converse(); }) {}

void VerbsSender::add_route(RouteId id, const Network::Route& route) {
  unanswered_.emplace_back(id, route);
  converse();
}

void VerbsSender::converse() {
  if (outlet_.is_open() && has_asked_) {
    const auto [answer, last] = reader_.read(outlet_.socket());
    if (answer) hear(*answer);
    if (last.ended) outlet_.end(last.error);
  }
  if (outlet_.is_open() && !has_asked_ && !unanswered_.empty()) {
    const Network::Route& route = unanswered_.front().second;
    const RouteQuestion question{pairs_->endpoints(), route.target, route.signals};
    outlet_.send_whole(&question, sizeof question);
    has_asked_ = true;
  }
}

void VerbsSender::hear(const RouteAnswer& answer) {
  if (routes_.empty()) {
    try {
      pairs_->connect(answer.endpoints, site_.settings);
    } catch (const Error& error) {
      throw site_.link_error(peer_, (*pairs_)[0].rail().name(), error.what());
    }
    by_notice_ = answer.wants_notices != 0 || pairs_->size() > 1;
  }
  routes_.emplace(unanswered_.front().first, answer);
  unanswered_.pop_front();
  has_asked_ = false;
}

bool VerbsSender::progress() {
  if (outlet_.has_ended()) {
    drop_all();
    return true;
  }
  if (breakage_) return false;
  const bool posted = post_waiting();
  return finish_landed() || posted;
}

bool VerbsSender::post_waiting() {
  Bundle& pairs = *pairs_;
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const Job& job = waiting_.front();
    const auto route = routes_.find(job.request.route);
    if (route == routes_.end() || !stage_put(job, route->second.target) || !stage_signal(job, route->second.signals))
      break;
    staged_bytes_ = 0;
    Flying& flying = flying_.emplace_back(Flying{job.receipt});
    for (std::size_t rail = 0; rail < pairs.size(); ++rail) flying.posted[rail] = pairs[rail].budget().posted();
  }
  bool posted = false;
  for (std::size_t rail = 0; rail < pairs.size(); ++rail) posted |= pairs[rail].post();
  return posted;
}

// Returns false if a queue is full. The next call goes on from there.
bool VerbsSender::stage_put(const Job& job, const RemoteRegion& target) {
  const Request& put = job.request;
  if (put.bytes == 0 || target.address == 0) return true;
  check_range(put.target, put.bytes, target.size);
  const auto source = reinterpret_cast<std::uintptr_t>(site_.regions.require(job.route.source, put.source, put.bytes));
  const std::size_t rails = pairs_->size();
  const std::uint64_t stripe = (put.bytes / rails + kShortestStripe) / kShortestStripe * kShortestStripe;
  for (; staged_bytes_ < put.bytes; next_rail_ = (next_rail_ + 1) % rails) {
    QueuePair& pair = (*pairs_)[next_rail_];
    if (!pair.budget().has_room()) return false;
    const std::uint64_t longest = pair.rail().port().attributes.max_msg_sz;
    const auto bytes = static_cast<std::uint32_t>(std::min({put.bytes - staged_bytes_, stripe, longest}));
    pair.write({source + staged_bytes_, pair.rail().registration(job.route.source).lkey},
               {target.address + put.target + staged_bytes_, target.keys[next_rail_]}, bytes);
    staged_bytes_ += bytes;
    carried_data_.set(next_rail_);
  }
  return true;
}

bool VerbsSender::stage_signal(const Job& job, const RemoteRegion& signals) {
  const Request& request = job.request;
  if (request.signal == Request::kNoSignal || signals.address == 0) return true;
  check_semaphore(request.signal, signals.size);
  if (by_notice_) return stage_notices(job);
  QueuePair& only = (*pairs_)[0];
  if (!only.budget().has_room()) return false;
  only.store({signals.address + request.signal, signals.keys[0]}, request.value);
  return true;
}

bool VerbsSender::stage_notices(const Job& job) {
  Bundle& pairs = *pairs_;
  const std::bitset<kMaxRails> rails = carried_data_.any() ? carried_data_ : 1;
  for (std::size_t rail = 0; rail < pairs.size(); ++rail)
    if (rails[rail] && !pairs[rail].budget().has_room()) return false;
  const Notice notice{.sequence = notices_++,
                      .signal = job.request.signal,
                      .value = job.request.value,
                      .region = job.route.signals,
                      .copies = static_cast<std::uint16_t>(rails.count()),
                      .follows_data = static_cast<std::uint16_t>(carried_data_.any())};
  for (std::size_t rail = 0; rail < pairs.size(); ++rail)
    if (rails[rail]) pairs[rail].send(notice);
  carried_data_.reset();
  return true;
}

bool VerbsSender::finish_landed() {
  const auto has_landed = [&](const Flying& flying) {
    for (std::size_t rail = 0; rail < pairs_->size(); ++rail)
      if ((*pairs_)[rail].budget().completed() < flying.posted[rail]) return false;
    return true;
  };
  const std::size_t before = flying_.size();
  for (; !flying_.empty() && has_landed(flying_.front()); flying_.pop_front()) flying_.front().receipt.finish();
  return flying_.size() != before;
}

void VerbsSender::drop_all() {
  pairs_.reset();  // First, so that the adapter has stopped reading the sources.
  for (; !flying_.empty(); flying_.pop_front()) flying_.front().receipt.finish();
  for (; !waiting_.empty(); waiting_.pop_front()) waiting_.front().receipt.finish();
}

void VerbsSender::complete(std::size_t rail, const ibv_wc& completion) {
  if (!pairs_ || breakage_) return;
  QueuePair& pair = (*pairs_)[rail];
  if (completion.status == IBV_WC_SUCCESS)
    pair.complete(completion);
  else
    breakage_ = {site_.link_error(peer_, pair.rail().name(), verbs().wc_status_str(completion.status)), Clock::now()};
}

void VerbsSender::tick() {
  outlet_.tick();
  if (breakage_ && !outlet_.has_ended() && Clock::now() - breakage_->since >= kTimeToLeave)
    site_.fault.raise(breakage_->error);
}

}  // namespace tutti
