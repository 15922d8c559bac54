#include "transport/net/inbound_links.hpp"

namespace tutti {
namespace {

/// Most senders hear of a reset from TCP, and have fenced the connection by then.
constexpr auto kPauseBeforeNotice = std::chrono::milliseconds(100);

}  // namespace

void InboundLinks::accept(const DataHello& hello, Descriptor socket) {
  const auto peer = static_cast<int>(hello.rank);
  Link& link = links_[peer];
  Transport* const transport =
      (hello.use == DataHello::Use::Fallback ? transports_.fallback : transports_.chosen).get();
  if (transport == nullptr) return;
  if (hello.use == DataHello::Use::Probe) {
    link.probe = transport->accept(hello, std::move(socket));
  } else if (hello.epoch == link.epoch && !link.receiver && hello.first >= link.applied) {
    link.receiver = transport->accept(hello, std::move(socket));
    link.receiver->call_on_reset([this, peer] { resets_[peer] = {Clock::now()}; });
  } else if (hello.epoch == link.epoch && link.receiver) {
    link.receiver->add_stream(hello, std::move(socket));
  }
}

LinkReport InboundLinks::report(int peer, std::uint64_t epoch) {
  Link& link = links_[peer];
  if (epoch > link.epoch) {
    if (link.receiver) {
      link.receiver->fence();
      link.applied = link.receiver->applied();
    }
    link = {epoch, link.applied};
    resets_.erase(peer);
  }
  return {link.receiver ? link.receiver->applied() : link.applied};
}

bool InboundLinks::may_deliver(int peer) const {
  const auto found = links_.find(peer);
  return found != links_.end() && found->second.receiver && found->second.receiver->may_deliver();
}

void InboundLinks::tick(const NetContext& context) {
  std::erase_if(resets_, [](const auto& entry) {
    const std::unique_ptr<AsyncRpc>& notice = entry.second.notice;
    return notice && (notice->answer() || notice->disconnect_reason());
  });
  for (auto& [peer, reset] : resets_) {
    if (reset.notice || Clock::now() - reset.at < kPauseBeforeNotice) continue;
    const LinkQuery query{context.infos[peer].secret, links_.at(peer).epoch, LinkQuery::Kind::Reset};
    reset.notice = context.control.open_rpc(peer);
    reset.notice->ask(Topic::Network, to_bytes(query));
  }
}

}  // namespace tutti
