// How the ranks of a communicator come to use one transport.
#pragma once
#include "transport/net/transport.hpp"
#include "transport/net/transport_factory.hpp"

namespace tutti {

struct SelectedTransport {
  const TransportFactory* factory;
  std::unique_ptr<Transport> transport;
};

/// For NetworkInfo::requested.
std::int32_t index_of_requested_transport(const Settings& settings);

/// Collective. Opens the transport that any rank asks for, or else the first of transports() that every rank can open.
/// All ranks get the same one, or all get an Error.
SelectedTransport select_transport(const NetContext& context, Device& device);

}  // namespace tutti
