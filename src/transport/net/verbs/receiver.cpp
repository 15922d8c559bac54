#include "transport/net/verbs/receiver.hpp"

#include <sys/epoll.h>

namespace tutti {

VerbsReceiver::VerbsReceiver(const Site& site, Shared& shared, int peer, Descriptor socket)
    : site_(site), shared_(shared), peer_(peer) {
  keep_alive(socket, site.settings.heartbeat_seconds);
  socket_.emplace(site.proxy, std::move(socket), EPOLLIN, site.fault, [this](std::uint32_t) { converse(); });
}

template <class Step>
void VerbsReceiver::on_link(Step step) {
  try {
    step();
  } catch (const Error& error) {
    throw site_.link_error(peer_, shared_.rails.front().name(), error.what());
  }
}

void VerbsReceiver::converse() {
  const auto heard = reader_.read(socket_->descriptor());
  if (heard.last.ended) end(heard.last.error);
  if (!heard.message) return;
  RouteAnswer answer;
  on_link([&] {
    if (!pairs_) connect(heard.message->endpoints);
    // A write to host memory and one to the GPU take different ways, so the first can overtake the second.
    answer = {.endpoints = pairs_->endpoints(),
              .wants_notices = shared_.gpudirect ? 1U : 0U,
              .target = describe(heard.message->target),
              .signals = describe(heard.message->signals)};
  });
  const Moved sent = send_some(socket_->descriptor(), &answer, sizeof answer);
  if (sent.bytes != sizeof answer) end(sent.ended ? sent.error : ENOBUFS);
}

void VerbsReceiver::connect(const Endpoints& remote) {
  Bundle& pairs = pairs_.emplace(shared_.rails, 1, peer_);
  pairs.connect(remote, site_.settings);
  for (std::size_t rail = 0; rail < pairs.size(); ++rail)
    shared_.by_queue_pair[{rail, pairs[rail].endpoint().queue_pair}] = this;
}

RemoteRegion VerbsReceiver::describe(RegionId region) {
  RemoteRegion remote{.address = reinterpret_cast<std::uintptr_t>(site_.regions.locate(region, 0, 0))};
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
  site_.socket_ended(peer_, error);
}

void VerbsReceiver::receive(const ibv_wc& completion, const Notice& notice) {
  on_link([&] {
    if (completion.status != IBV_WC_SUCCESS) throw Error(ncclRemoteError, verbs().wc_status_str(completion.status));
    if (completion.byte_len != sizeof notice) fail(ncclRemoteError, "a signal had {} bytes", completion.byte_len);
    board_.pin(notice);
  });
}

void VerbsReceiver::publish() {
  on_link([&] { board_.publish(site_.regions); });
}

}  // namespace tutti
