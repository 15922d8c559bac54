#include "transport/net/door.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>

namespace tutti {
namespace {

/// How many connections may be silent at once, beyond one for each rank.
constexpr std::size_t kStrangers = 32;

}  // namespace

Door::Door(Proxy& proxy, Descriptor listener, Fault& fault, Rules rules)
    : proxy_(proxy),
      fault_(fault),
      rules_(std::move(rules)),
      listener_(proxy, std::move(listener), EPOLLIN, fault, [this](std::uint32_t) { accept(); }) {
  // With this a rank arrives together with its hello, so no crowd of strangers can push it out of the lobby.
  const int seconds = 30;
  setsockopt(listener_.descriptor().get(), IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds);
}

bool Door::has_caller() const { return is_ready(listener_.descriptor(), POLLIN); }

void Door::accept() {
  Descriptor socket = accept_from(listener_.descriptor());
  if (!socket) return;
  if (lobby_.size() >= kStrangers + rules_.ranks) lobby_.pop_front();
  const auto visitor = lobby_.emplace(lobby_.end());
  visitor->socket.emplace(proxy_, std::move(socket), EPOLLIN, fault_,
                          [this, visitor](std::uint32_t) { hear(visitor); });
  hear(visitor);
}

void Door::hear(Lobby::iterator visitor) {
  const auto [hello, last] = visitor->hello.read(visitor->socket->descriptor());
  if (!hello && !last.ended) return;
  Descriptor socket = visitor->socket->release();
  lobby_.erase(visitor);
  if (hello && hello->secret == rules_.secret && hello->rank < static_cast<std::uint64_t>(rules_.ranks))
    rules_.admit(static_cast<int>(hello->rank), std::move(socket));
}

}  // namespace tutti
