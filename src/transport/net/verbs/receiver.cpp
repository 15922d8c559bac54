#include "transport/net/verbs/receiver.hpp"

#include <sys/epoll.h>

namespace tutti {

VerbsReceiver::VerbsReceiver(const NetContext& context, Shared& shared, int peer, Descriptor socket)
    : context_(context), shared_(shared), peer_(peer) {
  keep_alive(socket, context.settings.heartbeat_seconds);
  socket_.emplace(context.proxy, std::move(socket), EPOLLIN, context.fault, [this](std::uint32_t) { handshake(); });
}

template <class Step>
void VerbsReceiver::on_link(Step step) {
  try {
    step();
  } catch (const Error& error) {
    throw context_.link_error(peer_, shared_.rails.front().name(), error.what());
  }
}

void VerbsReceiver::handshake() {
  const auto received = reader_.read(socket_->descriptor());
  if (received.last.ended) end(received.last.error);
  if (!received.message) return;
  RouteReply reply;
  on_link([&] {
    if (!pairs_) connect(received.message->endpoints);
    // A write to host memory and one to the GPU take different ways, so the first can overtake the second.
    reply = {.endpoints = pairs_->endpoints(),
             .wants_signal_messages = shared_.gpudirect ? 1U : 0U,
             .target = describe(received.message->target),
             .signals = describe(received.message->signals)};
  });
  const Moved sent = send_some(socket_->descriptor(), &reply, sizeof reply);
  if (sent.bytes != sizeof reply) end(sent.ended ? sent.error : ENOBUFS);
}

void VerbsReceiver::connect(const Endpoints& remote) {
  QueuePairSet& pairs = pairs_.emplace(shared_.rails, 1, peer_);
  pairs.connect(remote, context_.settings);
  for (std::size_t rail = 0; rail < pairs.size(); ++rail)
    shared_.by_queue_pair[{rail, pairs[rail].endpoint().queue_pair}] = this;
}

RemoteRegion VerbsReceiver::describe(RegionId region) {
  RemoteRegion remote{.address = reinterpret_cast<std::uintptr_t>(context_.regions.locate(region, 0, 0))};
  for (std::size_t rail = 0; remote.address != 0 && rail < pairs_->size(); ++rail) {
    const ibv_mr& key = shared_.rails[rail].registration(region);
    remote.size = key.length;
    remote.keys[rail] = key.rkey;
  }
  return remote;
}

void VerbsReceiver::end(int error) {
  socket_.reset();
  shared_.draining = true;
  context_.socket_ended(peer_, error);
}

void VerbsReceiver::receive(const ibv_wc& completion, const SignalMessage& message) {
  on_link([&] {
    if (completion.status != IBV_WC_SUCCESS) throw Error(ncclRemoteError, verbs().wc_status_str(completion.status));
    if (completion.byte_len != sizeof message) fail(ncclRemoteError, "a signal had {} bytes", completion.byte_len);
    reorder_.add(message);
  });
}

void VerbsReceiver::publish() {
  on_link([&] { reorder_.publish(context_.regions); });
}

}  // namespace tutti
