#include "transport/net/outbound_connection.hpp"

#include <poll.h>
#include <sys/epoll.h>

#include "transport/bootstrap/socket.hpp"

namespace tutti {
namespace {

/// Hasty, but it applies only to a connection that has been quiet for a second while another was silent. A wrong guess
/// costs a new connection.
constexpr auto kProbeAnswered = std::chrono::milliseconds(90);

}  // namespace

OutboundConnection::OutboundConnection(const NetContext& context, Dial dial, std::function<void()> changed)
    : context_(context), dial_(std::move(dial)), changed_(std::move(changed)) {
  auto [socket, error] = start_connect(context_.infos[dial_.peer].address);
  if (error != 0) {
    end(error);
    return;
  }
  // The other end may go, with data unread, and its reset be lost.
  probe_when_idle(socket, dial_.keepalive_seconds);
  socket_.emplace(context_.proxy, std::move(socket), EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, context_.fault,
                  [this](std::uint32_t events) { on_events(events); });
}

void OutboundConnection::on_events(std::uint32_t events) {
  if ((events & (EPOLLERR | EPOLLHUP | EPOLLRDHUP)) != 0) {
    end(pending_error(socket()));
  } else if (state_ == State::Connecting) {
    state_ = State::Open;
    send_whole(&dial_.hello, sizeof dial_.hello);
  }
  changed_();
}

void OutboundConnection::send_whole(const void* message, std::size_t size) {
  const Moved sent = send_some(socket(), message, size);
  expect_delivery();
  if (sent.bytes != size) end(sent.ended ? sent.error : ENOBUFS);
}

void OutboundConnection::end(int error) {
  const bool fell_silent = is_open() && error == ETIMEDOUT;
  state_ = State::Ended;
  socket_.reset();
  dial_.on_break({context_.interface, describe_socket_end(error), fell_silent});
}

void OutboundConnection::tick() {
  // The time may have passed with this process stopped, and the connection made long ago.
  bool silent = state_ == State::Connecting && Clock::now() - started_ > from_seconds(kSilentSeconds) &&
                !is_ready(socket(), POLLOUT);
  if (is_open() && undelivered_) {
    const Delivery delivery = check_delivery(socket(), kSilentSeconds);
    undelivered_ = delivery != Delivery::Done;
    silent = delivery == Delivery::HostSilent;
  }
  if (silent || has_failed_probe()) end(ETIMEDOUT);
}

void OutboundConnection::probe() {
  if (!is_open() || probed_at_) return;
  probe_when_idle(socket(), 1);
  probed_at_ = Clock::now();
}

bool OutboundConnection::has_failed_probe() {
  if (!is_open() || !probed_at_ || Clock::now() - *probed_at_ < kProbeAnswered) return false;
  probed_at_.reset();
  if (is_unanswered(socket())) return true;
  probe_when_idle(socket(), dial_.keepalive_seconds);
  return false;
}

}  // namespace tutti
