// What crosses a verbs connection's socket: a request and a reply for each region that puts go to. The first pair also
// chooses the rails, and connects their queue pairs. A *path* is a queue pair: the sender's rail r has the
// `pairs_per_rail` paths from r times that.
#pragma once
#include "transport/net/regions.hpp"
#include "transport/net/verbs/endpoint.hpp"
#include "transport/net/verbs/rail_pairs.hpp"

namespace tutti {

inline constexpr std::size_t kMaxPaths = 8;

struct KeyRequest {
  static constexpr RegionId kNoRegion = ~RegionId{0};

  std::array<Endpoint, kMaxPaths> endpoints{};
  std::uint32_t pairs_per_rail = 1;
  RailStates rails;
  RailPairs suspects;
  RegionId region = kNoRegion;
};

struct RemoteRegion {
  std::uint64_t address = 0;  ///< Zero if it has been deregistered.
  std::uint64_t size = 0;
  std::array<std::uint32_t, kMaxRails> keys{};  ///< By the sender's rail.
};

struct KeyReply {
  std::array<Endpoint, kMaxPaths> endpoints{};
  RailStates rails;
  RailPairs pairs;
  RemoteRegion region;
};

}  // namespace tutti
