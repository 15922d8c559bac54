#pragma once
#include "base/fault.hpp"
#include "transport/net/plugin/setup_thread.hpp"

namespace tutti {

/// Connects the plugin's port to itself, so that a plugin which cannot work here is found out at init.
class PluginSelfTest {
 public:
  PluginSelfTest(const PluginPort& port, const Fault& fault) : port_(port), fault_(fault) {}

  /// An Error unless a message from memory in `place` arrives whole in more of it.
  void move_through(Place place) const;

 private:
  void await(const std::function<bool()>& condition) const;
  void await_state(const PluginConnection& connection, PluginConnection::State state) const;

  const PluginPort& port_;
  const Fault& fault_;
};

}  // namespace tutti
