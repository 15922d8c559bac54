#include "transport/net/verbs/dialer.hpp"

#include <algorithm>
#include <bit>

namespace tutti {

VerbsDialer::VerbsDialer(const NetContext& context, RailGroup& rails, const Dial& dial, PathKnowledge& knowledge)
    : context_(context),
      rails_(rails),
      knowledge_(knowledge),
      on_break_(dial.on_break),
      id_(rails.add(*this)),
      offer_{.rails = rails.states(knowledge.view), .suspects = knowledge.suspects},
      connection_(context, {dial.peer, dial.hello, [this](const Breakage& why) { on_socket_end(why); }},
                  [this] { handshake(); }) {
  // A queue pair is slow to make, so the spare is offered only when it may be needed.
  const auto primaries = static_cast<std::uint16_t>((1U << offer_.rails.primaries) - 1);
  if ((offer_.rails.usable & primaries) != 0 && knowledge.suspects.empty()) offer_.rails.usable &= primaries;
  const std::size_t most_pairs = kMaxPaths / std::bit_width(offer_.rails.usable | 1U);
  offer_.pairs_per_rail = std::min<std::uint32_t>(context.settings.ib_queue_pairs, most_pairs);
  try {
    for (std::size_t number = 0; number < kMaxPaths; ++number) {
      const std::size_t rail = number / offer_.pairs_per_rail;
      if (!offer_.rails.has(rail)) continue;
      Rail& adapter = rails[knowledge.view.rails[rail].value()];
      paths_.push_back(
          {number, rail, std::make_unique<QueuePair>(adapter, adapter.completions(), QueuePair::kDeepest, id_)});
      offer_.endpoints[number] = paths_.back().pair->endpoint_for_peer(context.settings);
    }
  } catch (...) {
    rails_.remove(id_);
    throw;
  }
}

VerbsDialer::~VerbsDialer() { rails_.remove(id_); }

std::string VerbsDialer::devices() const {
  std::string names;
  for (const Path& path : paths_)
    if (path.number % offer_.pairs_per_rail == 0) names += (names.empty() ? "" : ", ") + path.pair->rail().name();
  return names;
}

const RemoteRegion* VerbsDialer::find(RegionId region) {
  const auto [entry, is_new] = regions_.try_emplace(region);
  if (is_new) {
    unanswered_.push_back(region);
    handshake();
  }
  return entry->second ? &*entry->second : nullptr;
}

void VerbsDialer::handshake() {
  if (connection_.is_open() && has_asked_) {
    const auto [reply, last] = reader_.read(connection_.socket());
    if (reply) {
      if (!is_connected_) connect(*reply);
      if (!is_connected_) return;
      regions_[unanswered_.front()] = reply->region;
      unanswered_.pop_front();
      has_asked_ = false;
    }
    if (last.ended) connection_.end(last.error);
  }
  if (connection_.is_open() && !has_asked_ && !unanswered_.empty()) {
    offer_.region = unanswered_.front();
    connection_.send_whole(&offer_, sizeof offer_);
    has_asked_ = true;
  }
}

void VerbsDialer::connect(const KeyReply& reply) {
  knowledge_.primaries = std::min(offer_.rails.primaries, reply.rails.primaries);
  knowledge_.in_use = reply.pairs;
  knowledge_.has_no_path = reply.pairs.empty();
  if (knowledge_.has_no_path) {
    on_break_({devices(), "no port of the peer's can be reached"});
    return connection_.end(0);
  }
  std::erase_if(paths_, [&](const Path& path) { return !reply.pairs.partner_of(path.rail); });
  Reader::require(!paths_.empty());
  for (Path& path : paths_) {
    try {
      path.pair->connect(reply.endpoints[path.number], context_.settings);
    } catch (const Error& error) {
      fail(path, error.what(), true);
    }
  }
  is_connected_ = true;
}

void VerbsDialer::on_socket_end(const Breakage& breakage) {
  if (!is_connected_) return on_break_(breakage);
  on_break_({devices(),
             text("the peer has lost a port, or the socket over {} has ended: {}", breakage.device, breakage.cause)});
}

void VerbsDialer::on_port_down(std::size_t rail) {
  for (Path& path : paths_)
    if (adapter_of(path) == rail) fail(path, "the port is down", false);
}

void VerbsDialer::on_completion(std::size_t rail, const ibv_wc& completion) {
  Path& path = *std::ranges::find_if(
      paths_, [&](const Path& one) { return adapter_of(one) == rail && one.pair->number() == completion.qp_num; });
  if (completion.status == IBV_WC_SUCCESS)
    path.pair->complete(completion);
  else
    fail(path, verbs().wc_status_str(completion.status), completion.status == IBV_WC_RETRY_EXC_ERR);
}

void VerbsDialer::fail(Path& path, std::string cause, bool is_suspect) {
  path.has_failed = true;
  if (is_suspect) knowledge_.suspects.add(path.rail, knowledge_.in_use.partner_of(path.rail).value());
  on_break_({path.pair->rail().name(), std::move(cause)});
}

}  // namespace tutti
