#pragma once
#include "transport/net/plugin/setup_thread.hpp"
#include "transport/net/transport.hpp"

namespace tutti {

/// What a rank's senders and receivers share.
struct PluginSite {
  const NetContext& context;
  const PluginPort& port;
  std::map<RegionId, const Memory*> memories;
  std::unique_ptr<Memory> sink;  ///< For payloads whose region has been deregistered.
  SetupThread setup{port, [this] { context.proxy.wake(); }};
};

/// On a link's socket the receiver sends its Handles, and then this once it has accepted both connections.
struct PluginReady {
  std::uint8_t uses_gpu_memory;  ///< Then it takes no payloads in frames, which it would have to copy through CUDA.
};

}  // namespace tutti
