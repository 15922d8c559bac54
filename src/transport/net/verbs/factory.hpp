#pragma once
#include "transport/net/adapters.hpp"
#include "transport/net/transport_factory.hpp"

namespace tutti {

extern const TransportFactory kVerbsFactory;

/// What a rank tells the others of its `nearest` adapters. It is equal for ranks of one host that have the same ones.
Bytes encode_verbs_offer(const std::vector<Adapter>& nearest);

}  // namespace tutti
