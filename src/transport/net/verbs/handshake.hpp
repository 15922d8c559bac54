// What crosses a verbs connection's socket: a request and a reply for each region that puts go to. The first pair also
// chooses the rails, and connects their queue pairs. Arrays are indexed by the sender's rail.
#pragma once
#include "transport/net/regions.hpp"
#include "transport/net/verbs/endpoint.hpp"
#include "transport/net/verbs/rail_pairs.hpp"

namespace tutti {

struct KeyRequest {
  static constexpr RegionId kNoRegion = ~RegionId{0};

  std::array<Endpoint, kMaxRails> endpoints{};
  RailStates rails;
  RailPairs suspects;
  RegionId region = kNoRegion;
};

struct RemoteRegion {
  std::uint64_t address = 0;  ///< Zero if it has been deregistered.
  std::uint64_t size = 0;
  std::array<std::uint32_t, kMaxRails> keys{};
};

struct KeyReply {
  std::array<Endpoint, kMaxRails> endpoints{};
  RailStates rails;
  RailPairs pairs;
  RemoteRegion region;
};

}  // namespace tutti
