#include "transport/bootstrap/switchboard.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <span>

namespace tutti {
namespace {

using namespace std::chrono_literals;

constexpr LineId kBell = 0;
constexpr std::size_t kMaxStrangers = 256;
constexpr auto kCheckInterval = 500ms;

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

Switchboard::Switchboard(Client& client, double heartbeat_seconds)
    : client_(client), heartbeat_seconds_(heartbeat_seconds), epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  if (epoll_) bell_ = Descriptor(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (!bell_) fail_errno("cannot set up the control plane's event loop");
  watch(EPOLL_CTL_ADD, bell_, kBell, EPOLLIN);
}

void Switchboard::run() {
  std::array<epoll_event, 32> events{};
  Lock lock(mutex_);
  while (!stopping_) {
    const int timeout = milliseconds_to_sleep();
    lock.unlock();
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), timeout);
    lock.lock();
    asleep_until_ = {};
    for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
      const LineId id = event.data.u64;
      if (eventfd_t rings = 0; id == kBell)
        eventfd_read(bell_.get(), &rings);
      else if (const auto door = doors_.find(id); door != doors_.end())
        accept(door->second, lock);
      else
        serve(id, lock);
    }
    if (count >= 0 && Clock::now() >= next_check_) check_up();
    report(lock);
  }
}

void Switchboard::stop() {
  const Lock lock(mutex_);
  stopping_ = true;
  wake_by(Clock::now());
}

void Switchboard::set_alarm(Clock::time_point when) {
  const Lock lock(mutex_);
  alarm_ = std::min(alarm_, when);
  wake_by(when);
}

void Switchboard::listen(Descriptor listener, bool local) {
  const Lock lock(mutex_);
  watch(EPOLL_CTL_ADD, listener, next_id_, EPOLLIN);
  doors_.emplace(next_id_++, Door{std::move(listener), local});
}

void Switchboard::stop_listening() {
  const Lock lock(mutex_);
  set_doors_open(false);
  doors_.clear();
}

std::optional<Error> Switchboard::starvation() const {
  const Lock lock(mutex_);
  if (!shortage_ || Clock::now() - shortage_->since < 1s) return std::nullopt;
  return shortage_->error;
}

LineId Switchboard::dial(Dialing dialing, bool local, const Greeting& greeting) {
  const Lock lock(mutex_);
  if (dialing.error != 0) {
    ended_.emplace_back(next_id_, dialing.error);
    wake_by(Clock::now());
    return next_id_++;
  }
  const LineId id = add(std::move(dialing.socket), local);
  lines_.at(id).connection.greet(greeting);
  return id;
}

void Switchboard::send(LineId line, const Message& message) {
  const Lock lock(mutex_);
  const auto found = lines_.find(line);
  if (found == lines_.end()) return;
  found->second.connection.send(message);
  after_sending(line, found->second);
}

void Switchboard::hang_up(LineId line) {
  const Lock lock(mutex_);
  remove(line);
}

std::size_t Switchboard::backlog(LineId line) const {
  const Lock lock(mutex_);
  const auto found = lines_.find(line);
  return found == lines_.end() ? 0 : found->second.connection.unsent_messages();
}

void Switchboard::watch(int operation, const Descriptor& descriptor, LineId id, std::uint32_t events) {
  epoll_event event{.events = events, .data = {.u64 = id}};
  // Only adding allocates, so nothing else can fail.
  if (epoll_ctl(epoll_.get(), operation, descriptor.get(), &event) != 0 && operation == EPOLL_CTL_ADD)
    fail_errno("cannot watch a socket");
}

void Switchboard::wake_by(Clock::time_point when) {
  if (when >= asleep_until_) return;
  asleep_until_ = {};
  eventfd_write(bell_.get(), 1);
}

int Switchboard::milliseconds_to_sleep() {
  if (!ended_.empty()) return 0;
  asleep_until_ = std::min(alarm_, next_check_);
  if (asleep_until_ == kNever) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(asleep_until_ - Clock::now());
  return static_cast<int>(std::clamp<std::chrono::milliseconds>(left, 0ms, 1h).count());
}

LineId Switchboard::add(Descriptor socket, bool local) {
  if (!local) keep_alive(socket, heartbeat_seconds_);
  watch(EPOLL_CTL_ADD, socket, next_id_, EPOLLIN);
  lines_.emplace(next_id_, Line{Connection(std::move(socket), local)});
  return next_id_++;
}

void Switchboard::remove(LineId id) {
  const auto found = lines_.find(id);
  if (found == lines_.end()) return;
  // Closing is not enough while a child that is being spawned still shares the socket.
  watch(EPOLL_CTL_DEL, found->second.connection.socket(), id, 0);
  lines_.erase(found);
  strangers_.erase(id);
}

void Switchboard::end(LineId id, int error) {
  if (lines_.contains(id) && !strangers_.contains(id)) ended_.emplace_back(id, error);
  remove(id);
}

void Switchboard::after_sending(LineId id, Line& line) {
  if (line.watches_writes != line.connection.has_unsent()) {
    line.watches_writes = !line.watches_writes;
    watch(EPOLL_CTL_MOD, line.connection.socket(), id, line.watches_writes ? EPOLLIN | EPOLLOUT : EPOLLIN);
  }
  if (line.connection.awaits_delivery() && next_check_ == kNever) {
    next_check_ = Clock::now() + kCheckInterval;
    wake_by(next_check_);
  }
}

void Switchboard::accept(const Door& door, Lock& lock) {
  LineId id = 0;
  try {
    Descriptor socket = accept_from(door.socket);
    shortage_.reset();
    if (!socket) return;
    id = add(std::move(socket), door.local);
  } catch (...) {
    if (!strangers_.empty()) return remove(*strangers_.begin());
    if (!shortage_) shortage_ = Shortage{current_error(), Clock::now()};
    set_doors_open(false);  // The caller stays in the queue, which would wake the loop without end.
    next_check_ = std::min(next_check_, Clock::now() + kCheckInterval);
    return;
  }
  strangers_.insert(id);
  if (strangers_.size() > kMaxStrangers) remove(*strangers_.begin());
  serve(id, lock);
}

void Switchboard::set_doors_open(bool open) {
  for (const auto& [id, door] : doors_) watch(EPOLL_CTL_MOD, door.socket, id, open ? EPOLLIN : std::uint32_t{0});
}

void Switchboard::serve(LineId id, Lock& lock) {
  const auto found = lines_.find(id);
  if (found == lines_.end()) return;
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

bool Switchboard::deliver_next(LineId id, Lock& lock) {
  const auto found = lines_.find(id);
  if (found == lines_.end()) return false;
  if (strangers_.contains(id)) {
    const std::optional<Greeting> greeting = found->second.connection.take_greeting();
    if (!greeting) return false;
    {
      const Unlocked unlocked(lock);
      Reader::require(client_.admit(id, *greeting));
    }
    strangers_.erase(id);
    return true;
  }
  std::optional<Message> message = found->second.connection.take_message();
  if (!message) return false;
  const Unlocked unlocked(lock);
  client_.on_message(id, std::move(*message));
  return true;
}

void Switchboard::check_up() {
  if (shortage_) set_doors_open(true);
  next_check_ = kNever;
  std::vector<LineId> silent;
  for (auto& [id, line] : lines_) {
    if (!line.connection.awaits_delivery()) continue;
    if (line.connection.is_silent(heartbeat_seconds_)) silent.push_back(id);
    if (line.connection.awaits_delivery()) next_check_ = Clock::now() + kCheckInterval;
  }
  for (const LineId id : silent) end(id, ETIMEDOUT);
}

void Switchboard::report(Lock& lock) {
  const auto ended = std::exchange(ended_, {});
  const bool rings = Clock::now() >= alarm_;
  if (rings) alarm_ = kNever;
  const Unlocked unlocked(lock);
  try {
    for (const auto& [id, error] : ended) client_.on_end(id, error);
    if (rings) client_.on_alarm();
  } catch (...) {
    log::alert(text("the control plane lost an event: {}", current_error().what()));
  }
}

}  // namespace tutti
