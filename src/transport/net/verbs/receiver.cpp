#include "transport/net/verbs/receiver.hpp"

#include <sys/epoll.h>

#include "base/log.hpp"

namespace tutti {
namespace {

/// For a basic adapter. Once the peers' receives have half of the completion queue, they leave the rest to sends.
int receives_within(const CompletionQueue& completions) {
  constexpr int kReceives = 32;
  return completions.room > completions.size / 2 + kReceives ? kReceives : 1;
}

}  // namespace

VerbsReceiver::VerbsReceiver(const NetContext& context, RailGroup& rails, const DataHello& hello, Descriptor socket)
    : context_(context),
      rails_(rails),
      peer_(static_cast<int>(hello.rank)),
      is_probe_(hello.use == DataHello::Use::Probe),
      first_(hello.first) {
  keep_alive(socket, context.settings.heartbeat_seconds);
  socket_.emplace(context.proxy, std::move(socket), EPOLLIN, context.fault, [this](std::uint32_t) { handshake(); });
  id_ = rails.add(*this);
}

template <class Step>
void VerbsReceiver::on_link(Step step) {
  try {
    step();
  } catch (const Error& error) {
    throw context_.link_error(peer_, rails_[0].name(), error.what());
  }
}

void VerbsReceiver::handshake() {
  const auto received = reader_.read(socket_->descriptor());
  if (received.last.ended) end();
  if (!received.message) return;
  KeyReply reply{.rails = rails_.states(rails_.own())};
  on_link([&] {
    if (!chosen_) connect(*received.message);
    if (received.message->region != KeyRequest::kNoRegion) reply.region = describe(received.message->region);
  });
  reply.pairs = *chosen_;
  for (std::size_t path = 0; path < kMaxPaths; ++path)
    if (pairs_[path]) reply.endpoints[path] = pairs_[path]->endpoint_for_peer(context_.settings);
  if (send_some(socket_->descriptor(), &reply, sizeof reply).bytes != sizeof reply) end();
}

void VerbsReceiver::connect(const KeyRequest& request) {
  Reader::require(request.pairs_per_rail >= 1 && request.pairs_per_rail <= kMaxPaths);
  pairs_per_rail_ = request.pairs_per_rail;
  for (RailPairs suspects = request.suspects; !try_to_connect(request, suspects);) continue;
  for (std::size_t path = 0; path < kMaxPaths; ++path)
    if (pairs_[path]) rails_.receive_from(chosen_->partner_of(path / pairs_per_rail_).value(), *pairs_[path], *this);
}

bool VerbsReceiver::try_to_connect(const KeyRequest& request, RailPairs& suspects) {
  chosen_ = choose_pairs(request.rails, rails_.states(rails_.own()), suspects);
  for (std::optional<QueuePair>& pair : pairs_) pair.reset();
  for (std::size_t path = 0; path < std::min(kMaxPaths, kMaxRails * pairs_per_rail_); ++path) {
    const std::size_t from = path / pairs_per_rail_;
    const std::optional<std::size_t> own = chosen_->partner_of(from);
    if (!own) continue;
    CompletionQueue& completions = rails_[*own].completions();
    QueuePair& pair = pairs_[path].emplace(rails_[*own], completions, 1, 0, receives_within(completions));
    try {
      pair.connect(request.endpoints[path], context_.settings);
    } catch (const Error& error) {
      if (!is_probe_) log::alert(context_.link_error(peer_, rails_[*own].name(), error.what()).what());
      suspects.add(from, *own);
      return false;
    }
  }
  return true;
}

RemoteRegion VerbsReceiver::describe(RegionId region) {
  RemoteRegion remote{.address = reinterpret_cast<std::uintptr_t>(context_.regions.locate(region, 0, 0))};
  for (std::size_t path = 0; remote.address != 0 && path < kMaxPaths; ++path) {
    if (!pairs_[path]) continue;
    const ibv_mr& key = pairs_[path]->rail().registration(region);
    remote.size = key.length;
    remote.keys[path / pairs_per_rail_] = key.rkey;
  }
  return remote;
}

void VerbsReceiver::end() {
  socket_.reset();
  rails_.expect_last_signals();
}

void VerbsReceiver::fence() {
  socket_.reset();
  for (std::optional<QueuePair>& pair : pairs_)
    if (pair) pair->stop();
  rails_.drain();
}

void VerbsReceiver::on_port_down(std::size_t rail) {
  for (std::size_t from = 0; chosen_ && rail < kMaxRails && from < kMaxRails; ++from)
    if (chosen_->has(from, rail)) end();
}

void VerbsReceiver::on_signal(const ibv_wc& completion, const SignalMessage& message) {
  if (completion.status != IBV_WC_SUCCESS) return end();
  if (is_probe_) return;
  on_link([&] {
    if (completion.byte_len != sizeof message) fail(ncclRemoteError, "a signal had {} bytes", completion.byte_len);
    reorder_.add(message);
  });
}

void VerbsReceiver::publish() {
  on_link([&] { reorder_.publish(context_.regions); });
}

}  // namespace tutti
