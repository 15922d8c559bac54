#include "transport/net/outlet.hpp"

#include <poll.h>
#include <sys/epoll.h>

#include "transport/bootstrap/socket.hpp"
#include "transport/net/door.hpp"

namespace tutti {

Outlet::Outlet(const Site& site, int peer, std::function<void()> changed)
    : site_(site), peer_(peer), changed_(std::move(changed)) {
  auto [socket, error] = start_connect(site_.infos[peer_].address);
  if (error != 0) {
    end(error);
    return;
  }
  keep_alive(socket, site_.settings.heartbeat_seconds);
  socket_.emplace(site_.proxy, std::move(socket), EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, site_.fault,
                  [this](std::uint32_t events) { on_events(events); });
}

void Outlet::on_events(std::uint32_t events) {
  if ((events & (EPOLLERR | EPOLLHUP | EPOLLRDHUP)) != 0) {
    end(pending_error(socket()));
  } else if (state_ == State::Connecting) {
    state_ = State::Open;
    const DataHello hello{site_.infos[peer_].secret, static_cast<std::uint64_t>(site_.control.rank())};
    send_whole(&hello, sizeof hello);
  }
  changed_();
}

void Outlet::send_whole(const void* message, std::size_t size) {
  const Moved sent = send_some(socket(), message, size);
  expect_delivery();
  if (sent.bytes != size) end(sent.ended ? sent.error : ENOBUFS);
}

void Outlet::close() {
  state_ = State::Ended;
  socket_.reset();
}

void Outlet::end(int error) {
  close();
  site_.socket_ended(peer_, error);
}

void Outlet::tick() {
  const double limit = site_.settings.heartbeat_seconds;
  // The time may have passed with this process stopped, and the connection made long ago.
  bool silent =
      state_ == State::Connecting && Clock::now() - started_ > from_seconds(limit) && !is_ready(socket(), POLLOUT);
  if (is_open() && undelivered_) {
    const Delivery delivery = check_delivery(socket(), limit);
    undelivered_ = delivery != Delivery::Done;
    silent = delivery == Delivery::HostSilent;
  }
  if (silent) end(ETIMEDOUT);
}

}  // namespace tutti
