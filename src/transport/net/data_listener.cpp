#include "transport/net/data_listener.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>

namespace tutti {
namespace {

/// How many connections may be silent at once, beyond one for each rank.
constexpr std::size_t kSpareUnauthenticated = 32;

}  // namespace

DataListener::DataListener(Proxy& proxy, Descriptor listener, Fault& fault, Options options)
    : proxy_(proxy),
      fault_(fault),
      options_(std::move(options)),
      listener_(proxy, std::move(listener), EPOLLIN, fault, [this](std::uint32_t) { accept(); }) {
  // With this a rank arrives together with its hello, so a flood of silent connections cannot evict it.
  const int seconds = 30;
  setsockopt(listener_.descriptor().get(), IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds);
}

bool DataListener::has_pending_accept() const { return is_ready(listener_.descriptor(), POLLIN); }

void DataListener::accept() {
  Descriptor socket = accept_from(listener_.descriptor());
  if (!socket) return;
  if (pending_.size() >= kSpareUnauthenticated + options_.ranks) pending_.pop_front();
  const auto pending = pending_.emplace(pending_.end());
  pending->socket.emplace(proxy_, std::move(socket), EPOLLIN, fault_,
                          [this, pending](std::uint32_t) { read_hello(pending); });
  read_hello(pending);
}

void DataListener::read_hello(PendingList::iterator pending) {
  const auto [hello, last] = pending->hello.read(pending->socket->descriptor());
  if (!hello && !last.ended) return;
  Descriptor socket = pending->socket->release();
  pending_.erase(pending);
  if (hello && hello->secret == options_.secret && hello->rank < static_cast<std::uint32_t>(options_.ranks))
    options_.on_accept(*hello, std::move(socket));
}

}  // namespace tutti
