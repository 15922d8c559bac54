#pragma once
#include <memory>
#include <span>

#include "transport/net/transport.hpp"
#include "transport/net/verbs/adapters.hpp"

namespace tutti {

/// RDMA writes over reliable connections, striped over `adapters`. Each link keeps a socket too, on which its queue
/// pairs and memory keys are exchanged, and whose closing tells at once that the peer has left.
/// It talks to no peer and does not touch the proxy until it is used, so it may be made without the proxy's lock.
std::unique_ptr<Transport> make_verbs_transport(const NetContext& context, Device& device,
                                                std::span<const Adapter> adapters, bool try_gpudirect);

}  // namespace tutti
