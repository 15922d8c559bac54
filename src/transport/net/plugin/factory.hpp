#pragma once
#include "transport/net/transport_factory.hpp"

namespace tutti {

extern const TransportFactory kPluginFactory;

}  // namespace tutti
