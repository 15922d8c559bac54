// Reads any release's ncclDevCommRequirements, and lays out the resources that it asks for.
#pragma once
#include "rma/device_api/lsa_team.hpp"
#include "rma/device_api/releases.hpp"

namespace tutti {

/// It keeps no pointer into the caller's structs.
struct DeviceCommRequest {
  unsigned version;  ///< Of the device code's headers.
  const HeaderRelease* release;
  std::size_t buffer_bytes = 0;
  bool needs_multimem = false;
  Barriers barriers{};
  GinShape gin;
};

/// Writes the handles that `requirements` asks for. Code that is compiled at run time gets `runtime_version`'s layout.
DeviceCommRequest read_requirements(const void* requirements, const LsaTeam& team, unsigned runtime_version);

// What NCCL's functions of the same names fill in. Each will write to `handle`.
nccl_abi::ResourceRequirement lsa_barrier_requirement(nccl_abi::Team team, int barriers, nccl_abi::LsaBarrier& handle);
nccl_abi::ResourceRequirement gin_barrier_requirement(nccl_abi::Team team, int barriers, nccl_abi::GinBarrier& handle);
nccl_abi::ResourceRequirement packet_all_to_all_requirement(int blocks, int slots, nccl_abi::PacketAllToAll& handle);

}  // namespace tutti
