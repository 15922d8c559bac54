#include "transport/net/inbound_links.hpp"

namespace tutti {

void InboundLinks::accept(const DataHello& hello, Descriptor socket) {
  Link& link = links_[static_cast<int>(hello.rank)];
  Transport* const transport =
      (hello.use == DataHello::Use::Fallback ? transports_.fallback : transports_.chosen).get();
  if (transport == nullptr) return;
  if (hello.use == DataHello::Use::Probe)
    link.probe = transport->accept(hello, std::move(socket));
  else if (hello.epoch == link.epoch && !link.receiver && hello.first >= link.applied)
    link.receiver = transport->accept(hello, std::move(socket));
  else if (hello.epoch == link.epoch && link.receiver)
    link.receiver->add_stream(hello, std::move(socket));
}

LinkReport InboundLinks::report(int peer, std::uint64_t epoch) {
  Link& link = links_[peer];
  if (epoch > link.epoch) {
    if (link.receiver) {
      link.receiver->fence();
      link.applied = link.receiver->applied();
    }
    link = {epoch, link.applied};
  }
  return {link.receiver ? link.receiver->applied() : link.applied};
}

bool InboundLinks::may_deliver(int peer) const {
  const auto found = links_.find(peer);
  return found != links_.end() && found->second.receiver && found->second.receiver->may_deliver();
}

}  // namespace tutti
