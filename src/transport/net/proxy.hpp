// The thread that moves network data for all of a process's communicators on one GPU.
#pragma once
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <vector>

#include "backend/device.hpp"
#include "base/clock.hpp"
#include "base/descriptor.hpp"
#include "base/fault.hpp"
#include "base/poller_mutex.hpp"
#include "transport/net/hot_sockets.hpp"
#include "transport/net/yield_policy.hpp"

namespace tutti {

/// All that the thread touches, in any class, is guarded by lock(). Callbacks run with it held and never block.
class Proxy {
 public:
  /// The proxy for `gpu`, or for the host backend. Its thread runs for as long as somebody holds it.
  static std::shared_ptr<Proxy> shared(const DeviceInfo& gpu = {});

  explicit Proxy(const DeviceInfo& gpu = {});
  ~Proxy();

  [[nodiscard]] std::unique_lock<std::mutex> lock() { return mutex_.lock(); }

  /// Makes the thread spin again. Needs no lock.
  void wake();

  /// Work that only polling can find. What it throws raises `fault`, and it rests once that is raised.
  struct Client {
    Fault* fault;
    std::function<bool()> poll;         ///< Returns whether it did anything.
    std::function<void()> tick;         ///< Runs ten times a second, for time limits.
    std::function<bool()> has_backlog;  ///< Whether work may come at any moment, with no call to wake(). May be empty.
    std::function<bool()> arm;          ///< As Transport::arm. May be empty.
  };
  void add(const Client& client);
  void remove(const Client& client);

  /// Takes the epoll events that came. It may destroy its own Socket.
  using Callback = std::function<void(std::uint32_t events)>;

  /// Owns a socket and has the thread watch it. What the callback throws raises `fault` and ends the watch.
  class Socket {
   public:
    Socket(Proxy& proxy, Descriptor socket, std::uint32_t events, Fault& fault, Callback callback);
    Socket(const Socket&) = delete;
    Socket& operator=(const Socket&) = delete;
    ~Socket() { unwatch(); }

    const Descriptor& descriptor() const { return socket_; }
    Descriptor release();

    /// Says that the callback has read something. It may then be called with EPOLLIN when there is nothing to read.
    void note_input() { proxy_.hot_.note_input(key_); }

   private:
    friend class Proxy;
    void unwatch();

    Proxy& proxy_;
    Descriptor socket_;
    Fault& fault_;
    Callback callback_;
    std::uint64_t key_;  // Never reused, so an event for a socket that has just gone finds nobody.
  };

 private:
  void run();
  bool work(Clock::time_point now);
  bool poll_clients(bool tick);
  bool may_nap();
  bool poll_sockets(Clock::time_point now);
  void dispatch(std::uint64_t key, std::uint32_t events);
  void nap(std::chrono::nanoseconds length);
  void share_core(YieldPolicy& yield_policy, Clock::time_point now, Clock::duration idle);

  Descriptor epoll_;
  Descriptor wakeup_;

  PollerMutex mutex_;
  std::vector<const Client*> clients_;
  std::unordered_map<std::uint64_t, Socket*> sockets_;
  std::uint64_t next_key_ = 0;
  HotSockets hot_;

  Clock::time_point next_tick_;
  Clock::time_point next_epoll_;
  bool sockets_were_quiet_ = false;  // Throughout the nap just ended, so the next pass need not ask again.

  std::atomic<bool> woken_ = false;
  std::atomic<bool> napping_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace tutti
