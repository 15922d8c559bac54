// The LSA team: the ranks whose windows a kernel reaches by loads and stores.
#pragma once
#include <algorithm>
#include <numeric>

#include "protocols/resources/resources.hpp"
#include "rma/device_api/abi.hpp"

namespace tutti {

/// NCCL's device code needs equal runs of consecutive ranks, so the size divides each run of ranks that share a host.
struct LsaTeam {
  explicit LsaTeam(const Resources& resources) : world{resources.control.size(), resources.control.rank(), 1} {
    const std::vector<int>& host_of = resources.topology.host_of;
    size = world.ranks;
    for (int rank = 1; rank < world.ranks; ++rank)
      if (host_of[rank] != host_of[rank - 1]) size = std::gcd(size, rank);
    has_peer_access = size == 1 || resources.memory.has_peer_access_everywhere();
  }

  nccl_abi::Team lsa() const { return {size, world.rank % size, 1}; }
  /// The ranks that have this one's place in their teams.
  nccl_abi::Team rail() const { return {world.ranks / size, world.rank / size, size}; }
  int first_rank() const { return world.rank - world.rank % size; }
  bool has(int rank) const { return rank / size == world.rank / size; }

  nccl_abi::Team world;
  int size;
  bool has_peer_access;  ///< In every team. Without it there is no device API, as in NCCL.
};

}  // namespace tutti
