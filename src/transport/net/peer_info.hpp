// What the ranks of a Network tell each other first.
#pragma once
#include <cstdint>

#include "transport/bootstrap/address.hpp"
#include "transport/bootstrap/frame.hpp"

namespace tutti {

struct NetworkInfo {
  static constexpr std::int32_t kAnyTransport = -1;

  Address address;
  Secret secret;                           ///< Whoever connects to `address` must know it.
  std::int32_t requested = kAnyTransport;  ///< The index in transports() of the one that the rank insists on.
  std::int32_t requested_by_config = 0;    ///< By config.netName, and not by NCCL_NET.
};

}  // namespace tutti
