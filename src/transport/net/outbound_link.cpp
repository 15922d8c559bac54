#include "transport/net/outbound_link.hpp"

#include <algorithm>

#include "base/log.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kShortestQueryPause = 1ms;
constexpr Clock::duration kLongestQueryPause = 200ms;
constexpr auto kOverlayReports = 500ms;
constexpr auto kOverlayRecovers = 10s;
constexpr int kLeastAttempts = 3;
/// The pause after a refused query doubles each time. The second refusal is proof, and the rest only check it.
constexpr auto kPauseAfterRefusal = 10ms;
constexpr int kRefusalsOfProof = 2;
constexpr int kMostRefusals = 12;
constexpr double kTicksRemembered = 60;

}  // namespace

OutboundLink::OutboundLink(const NetContext& context, Transports& transports, int peer, int number,
                           std::vector<OutboundLink*>& busy)
    : context_(context), transports_(transports), peer_(peer), number_(number), busy_(busy), queue_(context.regions) {
  connect();
}

void OutboundLink::add_route(const Network::Route& route) {
  routes_.push_back(route);
  if (sender_) sender_->prepare(route);
}

void OutboundLink::submit(const Network::Route& route, const Request& request, RequestRing::Receipt receipt) {
  if (peer_is_gone_) return receipt.finish();
  if (!sender_ && !queue_.has_unreleased()) query_.reset();  // An outage counts from when somebody waits.
  queue_.push(route, request, receipt);
  make_busy();
}

void OutboundLink::make_busy() {
  if (!std::exchange(is_busy_, true)) busy_.push_back(this);
}

bool OutboundLink::settle() {
  is_busy_ = is_broken_ || is_moving_ || query_ || (sender_ && sender_->has_unsent()) || needs_report();
  return !is_busy_;
}

bool OutboundLink::needs_report() const {
  return !queue_.empty() && (!sender_ || (incident_ && queue_.has_unconfirmed()) || is_moving_ || is_hurried_ ||
                             sender_->is_stalled() || queue_.is_confirmation_due());
}

bool OutboundLink::progress() {
  if (is_broken_ || (is_moving_ && !queue_.has_unconfirmed())) disconnect();
  if (query_) collect_report();  // It does not count as work, or an idle proxy would start to spin.
  const bool active = sender_ && !is_broken_ && !is_moving_ && sender_->progress();
  if (!query_ && needs_report() && Clock::now() >= next_query_)
    ask(!sender_ || incident_ || is_hurried_ || sender_->is_stalled());
  return active;
}

void OutboundLink::tick(Clock::time_point now) {
  if (sender_ && !is_broken_) {
    sender_->tick();
    note_recovery();
  }
  const bool has_backlog = sender_ && !queue_.empty() && sender_->has_backlog();
  health_.backlog_share += ((has_backlog ? 1 : 0) - health_.backlog_share) / kTicksRemembered;
  const std::uint64_t activity = queue_.end() + queue_.released();
  const bool is_active = std::exchange(activity_, activity) != activity;
  if (is_active) {
    const bool is_replaying = incident_ || queue_.first() < released_at_connect_;
    if (sender_ && !is_replaying && transports_.chosen->has_better_path(peer_, is_on_fallback_)) {
      is_moving_ = true;
      make_busy();
    }
  }
  if (query_ && !query_->is_direct && now - query_->asked_at > kOverlayReports) {
    overlay_fails_until_ = now + kOverlayRecovers;
    ask(true);
  } else if (!query_ && sender_ && !is_active && queue_.has_copies()) {
    ask(false);
  } else if (!query_ && peer_is_gone_ && refusals_ < kMostRefusals && now >= next_query_) {
    ask(true);
  }
}

void OutboundLink::on_reset(std::uint64_t epoch) {
  if (sender_ && epoch == epoch_) on_break({sender_->devices(), "the connection was reset at the peer's end"});
}

void OutboundLink::probe() {
  if (sender_ && !is_broken_) sender_->probe();
}

bool OutboundLink::check_delivered() {
  is_hurried_ = !queue_.empty();
  if (is_hurried_) make_busy();
  return !is_hurried_;
}

LinkHealth OutboundLink::health() const {
  LinkHealth health = health_;
  health.peer = peer_;
  health.is_broken = incident_ && !peer_is_gone_ && !queue_.empty();
  if (health.is_broken) health.last_cause = incident_->cause;
  health.devices = sender_ ? sender_->devices() : "";
  return health;
}

void OutboundLink::connect() {
  Dial dial{peer_,
            {.secret = context_.infos[peer_].secret,
             .rank = static_cast<std::uint32_t>(context_.control.rank()),
             .epoch = epoch_,
             .first = queue_.first()},
            [this](Breakage breakage) { on_break(std::move(breakage)); },
            keepalive_seconds_of(number_)};
  // What TCP has released may exist only as a copy, which no adapter can read.
  const bool must_fall_back = is_on_fallback_ && (queue_.has_unconfirmed() || attempts_ > 1);
  if (!must_fall_back) sender_ = transports_.chosen->connect(dial, queue_);
  if (!std::exchange(is_on_fallback_, !sender_) && is_on_fallback_) first_attempt_ = Clock::now();
  if (is_on_fallback_) {
    dial.hello.use = DataHello::Use::Fallback;
    sender_ = transports_.fallback->connect(dial, queue_);
  }
  for (const Network::Route& route : routes_) sender_->prepare(route);
  first_at_connect_ = queue_.first();
  released_at_connect_ = queue_.released();
}

void OutboundLink::on_break(Breakage breakage) {
  fell_silent_ |= breakage.fell_silent;
  if (!incident_) incident_ = std::move(breakage);
  is_broken_ = true;
  make_busy();
}

void OutboundLink::disconnect() {
  if (!is_broken_) log::info("{} is leaving {} for a better path", context_.describe_link(peer_), sender_->devices());
  sender_.reset();
  query_.reset();
  is_broken_ = is_moving_ = false;
  ++epoch_;
}

void OutboundLink::ask(bool directly) {
  const Clock::time_point now = Clock::now();
  directly |= now < overlay_fails_until_;
  query_ = {directly ? context_.control.open_rpc(peer_) : context_.control.open_overlay_rpc(peer_), now, directly};
  const LinkQuery::Kind kind = fell_silent_ ? LinkQuery::Kind::ReportAfterSilence : LinkQuery::Kind::Report;
  query_->rpc->ask(Topic::Network, to_bytes(LinkQuery{context_.infos[peer_].secret, epoch_, kind}));
  make_busy();
}

void OutboundLink::collect_report() {
  const std::optional<Bytes> answer = query_->rpc->answer();
  const std::optional<DisconnectReason> reason = query_->rpc->disconnect_reason();
  if (!answer && !reason) return;
  query_.reset();
  const std::uint64_t first = queue_.first();
  if (answer) {
    on_report(from_bytes<LinkReport>(*answer));
  } else if (reason == DisconnectReason::Closed) {
    next_query_ = Clock::now() + kPauseAfterRefusal * (1 << ++refusals_);
    if (refusals_ == kRefusalsOfProof) on_peer_gone();
    return;
  } else {
    attempts_ = 0;
    if (!sender_ && queue_.has_unreleased()) throw broken();  // Otherwise nobody is waiting here.
  }
  const bool has_news = queue_.first() != first;
  pause_ = has_news ? Clock::duration::zero() : std::clamp(2 * pause_, kShortestQueryPause, kLongestQueryPause);
  next_query_ = Clock::now() + pause_;
}

void OutboundLink::on_report(const LinkReport& report) {
  refusals_ = report.applied == LinkReport::kGone ? kMostRefusals : 0;
  if (report.applied == LinkReport::kGone) return on_peer_gone();
  if (peer_is_gone_)
    throw context_.link_error(peer_, context_.interface,
                              "connections were refused for a while, as if the peer had exited, so data was dropped");
  if (!sender_) return resume(report.applied);
  queue_.confirm(std::min(report.applied, queue_.released()));
  note_recovery();
}

void OutboundLink::resume(std::uint64_t applied) {
  if (!queue_.can_resume_from(applied))
    throw context_.link_error(peer_, transports_.chosen->describe(),
                              "signals that the peer's adapter acknowledged have been lost");
  queue_.confirm(applied);
  has_replaced_silent_ |= std::exchange(fell_silent_, false);
  const Clock::time_point now = Clock::now();
  if (queue_.first() != first_at_connect_) attempts_ = 0;
  if (attempts_++ == 0) first_attempt_ = now;
  if (attempts_ > kLeastAttempts && now - first_attempt_ > from_seconds(context_.settings.heartbeat_seconds)) {
    if (is_on_fallback_ || !transports_.fallback) throw broken();
    is_on_fallback_ = true;
    first_attempt_ = now;
  }
  connect();
}

void OutboundLink::note_recovery() {
  if (!sender_->is_open() || (queue_.first() == first_at_connect_ && !queue_.empty())) return;
  attempts_ = 0;
  if (!incident_) return;
  log::alert(text("{} over {} broke and has been restored over {}: {}", context_.describe_link(peer_),
                  incident_->device, sender_->devices(), incident_->cause));
  ++health_.times_healed;
  health_.last_cause = std::exchange(incident_, std::nullopt)->cause;
}

void OutboundLink::on_peer_gone() {
  sender_.reset();
  peer_is_gone_ = true;
  is_broken_ = is_moving_ = false;
  queue_.confirm(queue_.end());
}

Error OutboundLink::broken() const {
  const Breakage cause = incident_.value_or(Breakage{context_.interface, "the peer cannot be reached"});
  return context_.link_error(peer_, cause.device, cause.cause);
}

}  // namespace tutti
