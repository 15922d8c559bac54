#include "transport/net/plugin/setup_thread.hpp"

#include "base/thread.hpp"

namespace tutti {
namespace {

constexpr std::chrono::microseconds kPauseBetweenTries{100};

}  // namespace

SetupThread::SetupThread(const PluginPort& port, std::function<void()> on_change)
    : port_(port), on_change_(std::move(on_change)), thread_(start_thread("tutti-plugin", [this] { run(); })) {}

SetupThread::~SetupThread() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void SetupThread::forget(const Memory& memory) {
  const std::lock_guard lock(mutex_);
  for (PluginConnection& connection : connections_)
    if (connection.state() == PluginConnection::State::Open) connection.forget(memory);
}

void SetupThread::run() {
  const std::shared_ptr<void> current = port_.device.make_current();
  std::vector<PluginConnection*> unfinished;
  std::unique_lock lock(mutex_);
  while (!is_stopping_) {
    for (PluginConnection* connection : std::exchange(added_, {})) unfinished.push_back(connection);
    if (unfinished.empty()) {
      changed_.wait(lock);
      continue;
    }
    lock.unlock();
    std::erase_if(unfinished, [this](PluginConnection* connection) {
      const PluginConnection::State before = connection->state();
      const bool is_over = connection->set_up();
      if (connection->state() != before) on_change_();
      return is_over;
    });
    std::this_thread::sleep_for(kPauseBetweenTries);
    lock.lock();
  }
  connections_.clear();
}

}  // namespace tutti
