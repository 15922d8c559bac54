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

/// The first bytes on a data connection.
struct DataHello {
  enum class Use : std::uint16_t {
    Chosen,    ///< It carries the link over the transport that the ranks chose,
    Fallback,  ///< or over TCP, since that has no path left.
    Probe,     ///< It only tries a path of the chosen transport.
  };

  Secret secret;  ///< The listener's.
  std::uint32_t rank = 0;
  Use use = Use::Chosen;
  std::uint8_t stream = 0;   ///< Which of the connection's sockets this is,
  std::uint8_t streams = 1;  ///< and how many it has.
  std::uint64_t epoch = 0;   ///< Counts the link's connections.
  std::uint64_t first = 0;   ///< The number of the first op that this one carries.
};

}  // namespace tutti
