#pragma once
#include <memory>

#include "transport/net/adapters.hpp"
#include "transport/net/transport.hpp"

namespace tutti {

struct RailChoice {
  std::vector<Adapter> primaries;  ///< Puts are striped over these.
  std::optional<Adapter> spare;    ///< For a rank that has only one of them.
  bool try_gpudirect = false;
  std::vector<Adapter> all;                ///< The host's usable ones of the same kind.
  std::vector<std::vector<int>> rails_of;  ///< By rank: the rails of its primaries.
};

/// RDMA writes over reliable connections. Each has a socket too, on which its queue pairs and memory keys are
/// exchanged, and whose closing tells at once that the peer has left or lost a port.
/// It talks to no peer and does not touch the proxy until it is used, so it may be made without the proxy's lock.
std::unique_ptr<Transport> make_verbs_transport(const NetContext& context, Device& device, const RailChoice& choice);

}  // namespace tutti
