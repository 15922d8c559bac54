// The LSA team: the ranks whose windows a kernel reaches by loads and stores.
#pragma once
#include "protocols/resources/resources.hpp"
#include "rma/device_api/abi.hpp"

namespace tutti {

/// NCCL's device code needs equal runs of consecutive ranks, so the size divides each run of ranks that share a host or
/// an NVLink domain.
struct LsaTeam {
  explicit LsaTeam(const Resources& resources)
      : world{resources.control.size(), resources.control.rank(), 1},
        size(resources.team_size),
        has_peer_access(size == 1 || resources.memory.has_peer_access_everywhere()),
        multimem(resources.multicast && resources.topology.multicast.copies ? resources.multicast->begin() : nullptr) {}

  nccl_abi::Team lsa() const { return {size, world.rank % size, 1}; }
  /// The ranks that have this one's place in their teams.
  nccl_abi::Team rail() const { return {world.ranks / size, world.rank / size, size}; }
  int first_rank() const { return world.rank - world.rank % size; }
  std::uint32_t multimem_offset(const std::byte* address) const {
    return static_cast<std::uint32_t>((address - multimem) / nccl_abi::kMultimemUnit);
  }
  bool has(int rank) const { return rank / size == world.rank / size; }

  nccl_abi::Team world;
  int size;
  bool has_peer_access;  ///< In every team. Without it there is no device API, as in NCCL.
  std::byte* multimem;   ///< From which kernels count to a window's multicast address. Null if they have none.
};

}  // namespace tutti
