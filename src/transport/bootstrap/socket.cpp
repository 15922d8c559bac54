#include "transport/bootstrap/socket.hpp"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <system_error>

#include "base/clock.hpp"

namespace tutti {
namespace {

constexpr int kBacklog = 1 << 16;  // The system lowers it to net.core.somaxconn.

/// Sandboxes lack some options, and none is needed for correct data, so a refusal is ignored.
void try_option(const Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

Descriptor open_socket(int family, int type) {
  Descriptor opened(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!opened) fail_errno("cannot open a socket");
  return opened;
}

Descriptor open_tcp_socket(const SystemAddress& address) {
  Descriptor opened = open_socket(address.storage.ss_family, SOCK_STREAM);
  try_option(opened, IPPROTO_TCP, TCP_NODELAY, 1);
  return opened;
}

PendingConnect begin_connect(Descriptor socket, SystemAddress address) {
  const int error = connect(socket.get(), address.get(), address.size) == 0 || errno == EINPROGRESS ? 0 : errno;
  return {std::move(socket), error};
}

SystemAddress local_address(std::uint64_t name) {
  const std::string path = text("tutti-{:016x}", name);
  sockaddr_un raw{.sun_family = AF_UNIX};
  path.copy(raw.sun_path + 1, path.size());  // The leading zero byte makes the name abstract.
  SystemAddress system{.size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + path.size())};
  std::memcpy(&system.storage, &raw, sizeof raw);
  return system;
}

/// A message of one buffer, with room for a descriptor.
struct Envelope {
  Envelope(void* data, std::size_t size) : buffer{data, size} {}

  iovec buffer;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &buffer, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

bool becomes_ready(const Descriptor& socket, short events, int milliseconds) {
  pollfd watched{.fd = socket.get(), .events = events};
  return poll(&watched, 1, milliseconds) > 0;
}

std::optional<tcp_info> info_of(const Descriptor& socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return std::nullopt;
  return info;
}

Moved moved(ssize_t result) {
  if (result >= 0) return {.bytes = static_cast<std::size_t>(result)};
  if (errno == EAGAIN || errno == EINTR) return {};
  return {.ended = true, .error = errno};
}

Moved received(ssize_t result, std::size_t room) {
  return result == 0 && room > 0 ? Moved{.ended = true} : moved(result);
}

}  // namespace

Listener listen_on(const Address& address, PortUse use) {
  SystemAddress system = to_system(address);
  Descriptor socket = open_tcp_socket(system);
  if (address.port != 0) try_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (use == PortUse::Shared) try_option(socket, SOL_SOCKET, SO_REUSEPORT, 1);
  if (bind(socket.get(), system.get(), system.size) != 0 || listen(socket.get(), kBacklog) != 0 ||
      getsockname(socket.get(), system.get(), &system.size) != 0)
    fail_errno("cannot listen on {}", describe(address));
  return {std::move(socket), from_system(system.get())};
}

Descriptor accept_from(const Descriptor& listener) {
  Descriptor socket(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket)
    try_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
    fail_errno("cannot accept a connection");
  return socket;
}

PendingConnect start_connect(const Address& address) {
  const SystemAddress system = to_system(address);
  return begin_connect(open_tcp_socket(system), system);
}

Address local_address_towards(const Address& remote) {
  SystemAddress system = to_system(remote);
  const auto [socket, error] = begin_connect(open_socket(system.storage.ss_family, SOCK_DGRAM), system);
  if (error != 0 || getsockname(socket.get(), system.get(), &system.size) != 0)
    throw system_error(error != 0 ? error : errno, text("cannot find a route to {}", describe(remote)));
  Address local = from_system(system.get());
  local.port = 0;
  return local;
}

int pending_error(const Descriptor& socket) {
  int error = 0;
  socklen_t size = sizeof error;
  return getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

Descriptor connect_to(const Address& address, double seconds, const Fault& fault) {
  auto [socket, error] = start_connect(address);
  if (error == 0) error = wait_for(socket, POLLOUT, seconds, fault) ? pending_error(socket) : ETIMEDOUT;
  if (error != 0)
    fail(ncclRemoteError, "cannot connect to {}: {}", describe(address), std::generic_category().message(error));
  return std::move(socket);
}

bool is_ready(const Descriptor& socket, short events) { return becomes_ready(socket, events, 0); }

bool wait_for(const Descriptor& socket, short events, double seconds, const Fault& fault) {
  const Clock::time_point deadline = Clock::now() + from_seconds(seconds);
  while (true) {
    fault.check();
    if (becomes_ready(socket, events, kFaultPollMilliseconds)) return true;
    if (Clock::now() >= deadline) return false;
  }
}

void keep_alive(const Descriptor& socket, double seconds) {
  // The connection ends after idle + probes * interval. The system counts in whole seconds, up to 32,767.
  const int limit = static_cast<int>(std::clamp(seconds, 2.0, 32767.0));
  const int interval = std::max(1, limit / 8);
  const int probes = limit / 2 / interval;
  try_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, limit - probes * interval);
  try_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval);
  try_option(socket, IPPROTO_TCP, TCP_KEEPCNT, probes);
  try_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

void probe_when_idle(const Descriptor& socket, int seconds) {
  try_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
  try_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
  try_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 4);
  try_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

bool is_unanswered(const Descriptor& socket) {
  const std::optional<tcp_info> info = info_of(socket);
  return info && (info->tcpi_unacked > 0 || info->tcpi_probes > 0) && info->tcpi_last_ack_recv >= kSilentSeconds * 1000;
}

std::string describe_socket_end(int error) {
  return error == 0 ? "the connection was closed" : std::generic_category().message(error);
}

Delivery check_delivery(const Descriptor& socket, double seconds) {
  int queued = 0;
  if (ioctl(socket.get(), SIOCOUTQ, &queued) != 0 || queued == 0) return Delivery::Done;
  const std::optional<tcp_info> info = info_of(socket);
  if (!info) return Delivery::Done;
  // A stopped process's kernel acknowledges each probe of its full window, which resets both counts.
  const bool unanswered = info->tcpi_retransmits >= 2 || info->tcpi_probes >= 2;
  return unanswered && info->tcpi_last_ack_recv >= seconds * 1000 ? Delivery::HostSilent : Delivery::Pending;
}

bool has_unsent_bytes(const Descriptor& socket) {
  int bytes = 0;
  return ioctl(socket.get(), SIOCOUTQNSD, &bytes) == 0 && bytes > 0;
}

Moved send_some(const Descriptor& socket, const void* data, std::size_t size) {
  return moved(send(socket.get(), data, size, MSG_NOSIGNAL));
}

Moved receive_some(const Descriptor& socket, void* data, std::size_t size) {
  return received(recv(socket.get(), data, size, 0), size);
}

Descriptor listen_locally(std::uint64_t name) {
  Descriptor socket = open_socket(AF_UNIX, SOCK_STREAM);
  SystemAddress address = local_address(name);
  if (bind(socket.get(), address.get(), address.size) != 0 || listen(socket.get(), kBacklog) != 0)
    fail_errno("cannot listen on a Unix socket");
  return socket;
}

PendingConnect start_local_connect(std::uint64_t name) {
  return begin_connect(open_socket(AF_UNIX, SOCK_STREAM), local_address(name));
}

Moved send_with_descriptor(const Descriptor& socket, std::string_view data, const Descriptor& passed) {
  Envelope envelope(const_cast<char*>(data.data()), data.size());
  auto* const rights = reinterpret_cast<cmsghdr*>(envelope.control.data());
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  const int number = passed.get();
  std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  return moved(sendmsg(socket.get(), &envelope.header, MSG_NOSIGNAL));
}

Moved receive_with_descriptor(const Descriptor& socket, void* data, std::size_t size, Descriptor& passed) {
  Envelope envelope(data, size);
  const ssize_t result = recvmsg(socket.get(), &envelope.header, MSG_CMSG_CLOEXEC);
  const cmsghdr* const rights = result > 0 ? CMSG_FIRSTHDR(&envelope.header) : nullptr;
  const bool has_rights = rights != nullptr && rights->cmsg_type == SCM_RIGHTS;
  for (std::size_t offset = 0; has_rights && CMSG_LEN(offset) < rights->cmsg_len; offset += sizeof(int)) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(rights) + offset, sizeof number);
    passed = Descriptor(number);
  }
  return received(result, size);
}

}  // namespace tutti
