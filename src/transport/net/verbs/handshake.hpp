// What crosses a verbs link's socket: one request and one reply for each route. The first pair also connects the
// queue pairs, on as many rails as both ranks have.
#pragma once
#include <deque>

#include "transport/net/verbs/endpoint.hpp"
#include "transport/net/verbs/rail.hpp"

namespace tutti {

using Rails = std::deque<Rail>;

struct Endpoints {
  std::array<Endpoint, kMaxRails> of_rail{};
  std::uint32_t rails = 0;
};

struct RouteRequest {
  Endpoints endpoints;
  RegionId target = 0;
  RegionId signals = 0;
};

struct RemoteRegion {
  std::uint64_t address = 0;  ///< Zero if it has been deregistered.
  std::uint64_t size = 0;
  std::array<std::uint32_t, kMaxRails> keys{};
};

struct RouteReply {
  Endpoints endpoints;
  std::uint32_t wants_signal_messages = 0;  ///< Signals may not be plain writes.
  RemoteRegion target;
  RemoteRegion signals;
};

}  // namespace tutti
