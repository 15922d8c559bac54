#include "transport/net/proxy.hpp"

#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "backend/numa.hpp"
#include "base/immortal.hpp"
#include "base/thread.hpp"
#include "transport/net/backoff.hpp"

namespace tutti {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestWaitOfColdSockets = 100us;

}  // namespace

std::shared_ptr<Proxy> Proxy::shared(const DeviceInfo& gpu) {
  struct Current {
    std::mutex mutex;
    // By process too, since a forked child inherits the objects without their threads.
    std::map<std::pair<pid_t, decltype(gpu.uuid)>, std::weak_ptr<Proxy>> proxies;
  };
  auto& current = immortal<Current>();
  const std::lock_guard lock(current.mutex);
  std::weak_ptr<Proxy>& known = current.proxies[{getpid(), gpu.uuid}];
  std::shared_ptr<Proxy> proxy = known.lock();
  if (!proxy) known = proxy = std::make_shared<Proxy>(gpu);
  return proxy;
}

Proxy::Proxy(const DeviceInfo& gpu)
    : epoll_(epoll_create1(EPOLL_CLOEXEC)), wakeup_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!epoll_ || !wakeup_) fail_errno("cannot start the network proxy");
  thread_ = start_thread("tutti-proxy", [this, gpu] {
    if (gpu.backend == Backend::Cuda) keep_thread_near(gpu.sysfs_path());
    run();
  });
}

Proxy::~Proxy() {
  stopping_ = true;
  wake();
  thread_.join();
}

void Proxy::wake() {
  // Sequentially consistent with nap(), which writes and reads the same two flags in the other order.
  if (!woken_ && !woken_.exchange(true) && napping_) eventfd_write(wakeup_.get(), 1);
}

void Proxy::add(const Client& client) { clients_.push_back(&client); }

void Proxy::remove(const Client& client) { std::erase(clients_, &client); }

void Proxy::run() {
  Backoff backoff;
  YieldPolicy yield_policy;
  while (!stopping_) {
    const bool woken = woken_ && woken_.exchange(false);
    const Clock::time_point now = Clock::now();
    if (work(now) || woken)
      backoff.note_work(Clock::now());
    else if (const auto length = backoff.nap(now); length > 0ns && may_nap())
      nap(length);
    else
      share_core(yield_policy, now, backoff.idle(now));
  }
}

bool Proxy::work(Clock::time_point now) {
  const auto lock = mutex_.lock_after_others();
  const bool tick = now >= next_tick_;
  if (tick) next_tick_ = now + 100ms;
  const bool polled = poll_clients(tick);
  return poll_sockets(now) || polled;
}

bool Proxy::poll_clients(bool tick) {
  bool active = false;
  for (const Client* client : clients_) {
    if (client->fault->raised()) continue;
    try {
      if (tick) client->tick();  // First, so that a sample of the backlog is not of what has just been sent.
      active |= client->poll();
    } catch (...) {
      client->fault->raise(current_error());
    }
  }
  return active;
}

bool Proxy::may_nap() {
  const auto lock = mutex_.lock();
  for (const Client* client : clients_)
    if (!client->fault->raised() && client->has_backlog && client->has_backlog()) return false;
  for (const Client* client : clients_)
    if (!client->fault->raised() && client->arm && client->arm()) return false;
  return true;
}

// A pass makes one attempt, so a request waits in its queue for one system call at the most.
bool Proxy::poll_sockets(Clock::time_point now) {
  if (std::exchange(sockets_were_quiet_, false)) return false;
  if (const auto key = now < next_epoll_ ? hot_.next() : std::nullopt) {
    const std::size_t inputs = hot_.inputs();
    dispatch(*key, EPOLLIN);
    return hot_.inputs() != inputs;
  }
  next_epoll_ = now + kLongestWaitOfColdSockets;
  std::array<epoll_event, 64> events;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  for (int i = 0; i < count; ++i) dispatch(events[i].data.u64, events[i].events);
  return count > 0;
}

void Proxy::dispatch(std::uint64_t key, std::uint32_t events) {
  auto found = sockets_.find(key);
  if (found == sockets_.end()) return;
  Fault& fault = found->second->fault_;
  try {
    const Callback callback = found->second->callback_;
    callback(events);
  } catch (...) {
    fault.raise(current_error());
    if (found = sockets_.find(key); found != sockets_.end()) found->second->unwatch();
  }
}

void Proxy::nap(std::chrono::nanoseconds length) {
  napping_ = true;
  if (!woken_) {
    std::array<pollfd, 2> watched{{{.fd = wakeup_.get(), .events = POLLIN}, {.fd = epoll_.get(), .events = POLLIN}}};
    const timespec limit{.tv_nsec = length.count()};
    sockets_were_quiet_ = ppoll(watched.data(), watched.size(), &limit, nullptr) == 0;
    if (eventfd_t wakeups = 0; watched[0].revents != 0) eventfd_read(wakeup_.get(), &wakeups);
  }
  napping_ = false;
}

void Proxy::share_core(YieldPolicy& yield_policy, Clock::time_point now, Clock::duration idle) {
  const YieldPolicy::Step step = yield_policy.step(now, idle);
  if (step == YieldPolicy::Step::Nap) nap(YieldPolicy::kNap);
  if (step != YieldPolicy::Step::Yield) return;
  const Clock::time_point before = Clock::now();
  sched_yield();
  yield_policy.note_yield(before, Clock::now());
}

Proxy::Socket::Socket(Proxy& proxy, Descriptor socket, std::uint32_t events, Fault& fault, Callback callback)
    : proxy_(proxy),
      socket_(std::move(socket)),
      fault_(fault),
      callback_(std::move(callback)),
      key_(proxy.next_key_++) {
  epoll_event event{.events = events, .data = {.u64 = key_}};
  if (epoll_ctl(proxy_.epoll_.get(), EPOLL_CTL_ADD, socket_.get(), &event) != 0) fail_errno("cannot watch a socket");
  proxy_.sockets_.emplace(key_, this);
}

Descriptor Proxy::Socket::release() {
  unwatch();
  return std::move(socket_);
}

void Proxy::Socket::unwatch() {
  if (proxy_.sockets_.erase(key_) == 0) return;
  epoll_ctl(proxy_.epoll_.get(), EPOLL_CTL_DEL, socket_.get(), nullptr);
  proxy_.hot_.forget();
}

}  // namespace tutti
