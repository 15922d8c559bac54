#pragma once
#include <memory>

#include "transport/net/transport.hpp"

namespace tutti {

/// Each direction between two ranks has a connection of its own. A sender's socket then never holds unread input, so
/// closing it, even by exiting, delivers what was written, where it would otherwise reset the connection and lose it.
/// That is why an op is released once the system has taken it, and confirmed later, over the control plane.
std::unique_ptr<Transport> make_tcp_transport(const NetContext& context);

}  // namespace tutti
