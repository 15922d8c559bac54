#include "transport/bootstrap/event_loop.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <span>

namespace tutti {
namespace {

using namespace std::chrono_literals;

constexpr ConnectionId kWakeup = 0;
constexpr std::size_t kMaxUnauthenticated = 256;
constexpr auto kCheckInterval = 200ms;

/// Releases a lock for as long as the client runs.
class Unlocked {
 public:
  explicit Unlocked(std::unique_lock<std::mutex>& lock) : lock_(lock) { lock_.unlock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { lock_.lock(); }

 private:
  std::unique_lock<std::mutex>& lock_;
};

}  // namespace

EventLoop::EventLoop(Client& client, double heartbeat_seconds)
    : client_(client), heartbeat_seconds_(heartbeat_seconds), epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  if (epoll_) wakeup_ = Descriptor(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (!wakeup_) fail_errno("cannot set up the control plane's event loop");
  watch(EPOLL_CTL_ADD, wakeup_, kWakeup, EPOLLIN);
}

void EventLoop::run() {
  std::array<epoll_event, 32> events{};
  Lock lock(mutex_);
  while (!stopping_) {
    const int timeout = milliseconds_to_sleep();
    lock.unlock();
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), timeout);
    lock.lock();
    asleep_until_ = {};
    for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
      const ConnectionId id = event.data.u64;
      if (eventfd_t wakeups = 0; id == kWakeup)
        eventfd_read(wakeup_.get(), &wakeups);
      else if (const auto listener = listeners_.find(id); listener != listeners_.end())
        accept(listener->second, lock);
      else
        serve(id, lock);
    }
    if (count >= 0 && Clock::now() >= next_check_) check_health();
    notify_client(lock);
  }
}

void EventLoop::stop() {
  const Lock lock(mutex_);
  stopping_ = true;
  wake_by(Clock::now());
}

void EventLoop::set_timer(Clock::time_point when) {
  const Lock lock(mutex_);
  timer_ = std::min(timer_, when);
  wake_by(when);
}

void EventLoop::listen(Descriptor listener, bool local) {
  const Lock lock(mutex_);
  watch(EPOLL_CTL_ADD, listener, next_id_, EPOLLIN);
  listeners_.emplace(next_id_++, ListenSocket{std::move(listener), local});
}

void EventLoop::stop_listening() {
  const Lock lock(mutex_);
  set_accepting(false);
  listeners_.clear();
}

std::optional<Error> EventLoop::accept_failure() const {
  const Lock lock(mutex_);
  if (!shortage_ || Clock::now() - shortage_->since < 1s) return std::nullopt;
  return shortage_->error;
}

ConnectionId EventLoop::connect(PendingConnect pending, bool local, const ControlHello& hello) {
  const Lock lock(mutex_);
  if (pending.error != 0) {
    ended_.emplace_back(next_id_, pending.error);
    wake_by(Clock::now());
    return next_id_++;
  }
  const ConnectionId id = add(std::move(pending.socket), local);
  connections_.at(id).connection.set_hello(hello);
  return id;
}

void EventLoop::watch_closely(ConnectionId id) {
  const Lock lock(mutex_);
  const auto found = connections_.find(id);
  if (found == connections_.end()) return;
  found->second.is_watched_closely = true;
  probe_when_idle(found->second.connection.socket());
}

void EventLoop::send(ConnectionId id, const Message& message) {
  const Lock lock(mutex_);
  const auto found = connections_.find(id);
  if (found == connections_.end()) return;
  found->second.connection.send(message);
  after_sending(id, found->second);
}

void EventLoop::close(ConnectionId id) {
  const Lock lock(mutex_);
  remove(id);
}

std::size_t EventLoop::backlog(ConnectionId id) const {
  const Lock lock(mutex_);
  const auto found = connections_.find(id);
  return found == connections_.end() ? 0 : found->second.connection.unsent_messages();
}

void EventLoop::watch(int operation, const Descriptor& descriptor, ConnectionId id, std::uint32_t events) {
  epoll_event event{.events = events, .data = {.u64 = id}};
  // Only adding allocates, so nothing else can fail.
  if (epoll_ctl(epoll_.get(), operation, descriptor.get(), &event) != 0 && operation == EPOLL_CTL_ADD)
    fail_errno("cannot watch a socket");
}

void EventLoop::wake_by(Clock::time_point when) {
  if (when >= asleep_until_) return;
  asleep_until_ = {};
  eventfd_write(wakeup_.get(), 1);
}

int EventLoop::milliseconds_to_sleep() {
  if (!ended_.empty()) return 0;
  asleep_until_ = std::min(timer_, next_check_);
  if (asleep_until_ == kNever) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(asleep_until_ - Clock::now());
  return static_cast<int>(std::clamp<std::chrono::milliseconds>(left, 0ms, 1h).count());
}

ConnectionId EventLoop::add(Descriptor socket, bool local) {
  if (!local) keep_alive(socket, heartbeat_seconds_);
  watch(EPOLL_CTL_ADD, socket, next_id_, EPOLLIN);
  connections_.emplace(next_id_, Entry{Connection(std::move(socket), local)});
  return next_id_++;
}

void EventLoop::remove(ConnectionId id) {
  const auto found = connections_.find(id);
  if (found == connections_.end()) return;
  // Closing is not enough while a child that is being spawned still shares the socket.
  watch(EPOLL_CTL_DEL, found->second.connection.socket(), id, 0);
  connections_.erase(found);
  unauthenticated_.erase(id);
}

void EventLoop::end(ConnectionId id, int error) {
  if (connections_.contains(id) && !unauthenticated_.contains(id)) ended_.emplace_back(id, error);
  remove(id);
}

void EventLoop::after_sending(ConnectionId id, Entry& entry) {
  if (entry.watches_writes != entry.connection.has_unsent()) {
    entry.watches_writes = !entry.watches_writes;
    watch(EPOLL_CTL_MOD, entry.connection.socket(), id, entry.watches_writes ? EPOLLIN | EPOLLOUT : EPOLLIN);
  }
  if (entry.connection.awaits_delivery() && next_check_ == kNever) {
    next_check_ = Clock::now() + kCheckInterval;
    wake_by(next_check_);
  }
}

void EventLoop::accept(const ListenSocket& listener, Lock& lock) {
  ConnectionId id = 0;
  try {
    Descriptor socket = accept_from(listener.socket);
    shortage_.reset();
    if (!socket) return;
    id = add(std::move(socket), listener.local);
  } catch (...) {
    if (!unauthenticated_.empty()) return remove(*unauthenticated_.begin());
    if (!shortage_) shortage_ = Shortage{current_error(), Clock::now()};
    set_accepting(false);  // The connection stays in the queue, which would wake the loop without end.
    next_check_ = std::min(next_check_, Clock::now() + kCheckInterval);
    return;
  }
  unauthenticated_.insert(id);
  if (unauthenticated_.size() > kMaxUnauthenticated) remove(*unauthenticated_.begin());
  serve(id, lock);
}

void EventLoop::set_accepting(bool accepting) {
  for (const auto& [id, listener] : listeners_)
    watch(EPOLL_CTL_MOD, listener.socket, id, accepting ? EPOLLIN : std::uint32_t{0});
}

void EventLoop::serve(ConnectionId id, Lock& lock) {
  const auto found = connections_.find(id);
  if (found == connections_.end()) return;
  try {
    found->second.connection.flush();
    after_sending(id, found->second);
    if (const std::optional<int> error = found->second.connection.receive()) return end(id, *error);
    while (deliver_next(id, lock)) {
    }
  } catch (...) {
    end(id, EPROTO);
  }
}

bool EventLoop::deliver_next(ConnectionId id, Lock& lock) {
  const auto found = connections_.find(id);
  if (found == connections_.end()) return false;
  if (unauthenticated_.contains(id)) {
    const std::optional<ControlHello> hello = found->second.connection.take_hello();
    if (!hello) return false;
    {
      const Unlocked unlocked(lock);
      Reader::require(client_.authenticate(id, *hello));
    }
    unauthenticated_.erase(id);
    return true;
  }
  std::optional<Message> message = found->second.connection.take_message();
  if (!message) return false;
  const Unlocked unlocked(lock);
  client_.on_message(id, std::move(*message));
  return true;
}

void EventLoop::check_health() {
  if (shortage_) set_accepting(true);
  next_check_ = kNever;
  std::vector<ConnectionId> silent;
  for (auto& [id, entry] : connections_) {
    if (!entry.connection.awaits_delivery()) continue;
    if (entry.connection.is_silent(entry.is_watched_closely ? kSilentSeconds : heartbeat_seconds_))
      silent.push_back(id);
    if (entry.connection.awaits_delivery()) next_check_ = Clock::now() + kCheckInterval;
  }
  for (const ConnectionId id : silent) end(id, ETIMEDOUT);
}

void EventLoop::notify_client(Lock& lock) {
  const auto ended = std::exchange(ended_, {});
  const bool is_due = Clock::now() >= timer_;
  if (is_due) timer_ = kNever;
  const Unlocked unlocked(lock);
  try {
    for (const auto& [id, error] : ended) client_.on_end(id, error);
    if (is_due) client_.on_timer();
  } catch (...) {
    log::alert(text("the control plane lost an event: {}", current_error().what()));
  }
}

}  // namespace tutti
