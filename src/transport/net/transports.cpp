// The list of transports. It is alone in this file so that a test can link a list of its own in its place.
#include <array>

#include "transport/net/plugin/factory.hpp"
#include "transport/net/tcp/factory.hpp"
#include "transport/net/verbs/factory.hpp"

namespace tutti {

std::span<const TransportFactory* const> transports() {
  static constexpr std::array kFastestFirst{
      &kPluginFactory,
      &kVerbsFactory,
      &kTcpFactory,
  };
  return kFastestFirst;
}

}  // namespace tutti
