#pragma once
#include "transport/net/plugin/net_plugin.hpp"
#include "transport/net/transport.hpp"

namespace tutti {

/// Puts and signals as a plugin's sends and receives: see frame.hpp. Starts the plugin, chooses its port, and tests
/// that. It does not touch the proxy until it is used.
std::unique_ptr<Transport> make_plugin_transport(const NetContext& context, Device& device, const LoadedPlugin& loaded);

}  // namespace tutti
