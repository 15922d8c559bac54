#pragma once
#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "transport/net/plugin/connection.hpp"

namespace tutti {

/// Makes and closes all of one communicator's connections. A plugin may block in that, which the proxy must not.
///
/// Closing a connection that has requests can break the others that the same thread made, as it does in aws-ofi-nccl,
/// and a request cannot be cancelled. So each communicator has its own thread, and closes nothing until it ends.
class SetupThread {
 public:
  /// `on_change` runs on the thread when a connection's state has changed.
  SetupThread(const PluginPort& port, std::function<void()> on_change);
  SetupThread(const SetupThread&) = delete;
  SetupThread& operator=(const SetupThread&) = delete;
  ~SetupThread();

  /// These last as long as the thread.
  PluginConnection& listen() { return add(); }
  PluginConnection& connect(const PluginConnection::Handles& handles) { return add(handles); }

  /// See PluginConnection::forget.
  void forget(const Memory& memory);

 private:
  template <class... Arguments>
  PluginConnection& add(const Arguments&... arguments) {
    const std::lock_guard lock(mutex_);
    added_.push_back(&connections_.emplace_back(port_, arguments...));
    changed_.notify_one();
    return connections_.back();
  }
  void run();

  const PluginPort& port_;
  std::function<void()> on_change_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<PluginConnection> connections_;
  std::vector<PluginConnection*> added_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace tutti
