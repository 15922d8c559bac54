// Entry points of NCCL's device API. NVIDIA's nccl_device.h declares them, and Tutti's nccl.h does not.
#include "comm/exit_farewells.hpp"
#include "comm/group.hpp"
#include "comm/handles.hpp"
#include "shim/entry.hpp"
#include "shim/objects.hpp"

using namespace tutti;

namespace {

/// For entries that return no status. `nothing` is what NCCL's own give when they fail.
template <class Result, class Body>
Result guarded_or(Result nothing, const Body& body, const char* entry = __builtin_FUNCTION()) {
  guarded([&] { nothing = body(); }, entry);
  return nothing;
}

LsaTeam team_of(ncclComm_t comm) { return engine_of(comm)->windows().team(); }

int translate(nccl_abi::Team from, int rank, nccl_abi::Team to) { return to.rank + (rank - from.rank) * from.stride; }

/// A team of CFT, which Tutti lacks.
nccl_abi::Team alone_in(ncclComm_t comm) {
  look_up_ready(comm);
  return {1, 0, 1};
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

ncclResult_t ncclDevCommCreate(ncclComm_t comm, const void* reqs, void* outDevComm) {
  return guarded([&] {
    const auto communicator = look_up_idle(comm);
    const LsaTeam team = team_of(comm);
    required(static_cast<std::byte*>(outDevComm), "outDevComm");
    required(static_cast<const std::byte*>(reqs), "reqs");
    if (!team.has_peer_access)
      fail(ncclInvalidUsage,
           "the device API needs peer access between the GPUs of each host. `tutti doctor` shows their links");
    const DeviceCommRequest request = read_requirements(reqs, team, communicator->settings().nccl_version);
    const auto create = [=] {
      const std::shared_ptr<Engine> engine = communicator->engine();
      communicator->collectively("ncclDevCommCreate", [&] { engine->create_device_comm(request, outDevComm); });
      close_at_clean_exit(engine);
    };
    return Group::current().add({communicator, create, false});
  });
}

ncclResult_t ncclDevCommDestroy(ncclComm_t comm, const void* devComm) {
  return guarded([&] {
    const std::shared_ptr<Engine> engine = look_up(comm)->engine();
    required(static_cast<const std::byte*>(devComm), "devComm");
    retire(std::make_shared<Held<void>>(Held<void>{engine, engine->device_comms().destroy(devComm)}),
           engine->launcher());
  });
}

ncclResult_t ncclGetLsaDevicePointer(ncclWindow_t window, size_t offset, int lsaRank, void** outPtr) {
  return guarded([&] {
    const LsaView view = lsa_view_of(window);
    check_index("lsaRank", lsaRank, view.team.size);
    required(outPtr, "outPtr") = view.address(lsaRank, offset);
  });
}

ncclResult_t ncclGetPeerDevicePointer(ncclWindow_t window, size_t offset, int peer, void** outPtr) {
  return guarded([&] {
    const LsaView view = lsa_view_of(window);
    check_index("peer", peer, view.team.world.ranks);
    required(outPtr, "outPtr") = view.team.has(peer) ? view.address(peer - view.team.first_rank(), offset) : nullptr;
  });
}

ncclResult_t ncclGetLsaMultimemDevicePointer(ncclWindow_t window, size_t offset, void** outPtr) {
  return guarded([&] {
    const LsaView view = lsa_view_of(window);
    required(outPtr, "outPtr") = view.multimem_address(offset);
  });
}

/// Only the LSA team can have a handle.
ncclResult_t ncclGetMultimemDevicePointer(ncclWindow_t window, size_t offset, void* /*multimem*/, void** outPtr) {
  return guarded([&] {
    const LsaView view = lsa_view_of(window);
    required(outPtr, "outPtr") = view.multimem_address(offset);
  });
}

nccl_abi::Team ncclTeamWorld(ncclComm_t comm) {
  return guarded_or(nccl_abi::Team{}, [&] { return team_of(comm).world; });
}

nccl_abi::Team ncclTeamLsa(ncclComm_t comm) {
  return guarded_or(nccl_abi::Team{}, [&] { return team_of(comm).lsa(); });
}

nccl_abi::Team ncclTeamRail(ncclComm_t comm) {
  return guarded_or(nccl_abi::Team{}, [&] { return team_of(comm).rail(); });
}

nccl_abi::Team ncclTeamCft(ncclComm_t comm, int /*mode*/) {
  return guarded_or(nccl_abi::Team{}, [&] { return alone_in(comm); });
}

nccl_abi::Team ncclTeamCftMultimem(ncclComm_t comm) {
  return guarded_or(nccl_abi::Team{}, [&] { return alone_in(comm); });
}

int ncclTeamRankToWorld(ncclComm_t comm, nccl_abi::Team team, int rank) {
  return guarded_or(-1, [&] { return translate(team, rank, team_of(comm).world); });
}

int ncclTeamRankToLsa(ncclComm_t comm, nccl_abi::Team team, int rank) {
  return guarded_or(-1, [&] { return translate(team, rank, team_of(comm).lsa()); });
}

ncclResult_t ncclLsaBarrierCreateRequirement(nccl_abi::Team team, int nBarriers, nccl_abi::LsaBarrier* outHandle,
                                             nccl_abi::ResourceRequirement* outReq) {
  return guarded(
      [&] { required(outReq, "outReq") = lsa_barrier_requirement(team, nBarriers, required(outHandle, "outHandle")); });
}

ncclResult_t ncclGinBarrierCreateRequirement(ncclComm_t /*comm*/, nccl_abi::Team team, int nBarriers,
                                             nccl_abi::GinBarrier* outHandle, nccl_abi::ResourceRequirement* outReq) {
  return guarded(
      [&] { required(outReq, "outReq") = gin_barrier_requirement(team, nBarriers, required(outHandle, "outHandle")); });
}

/// A packet carries 8 bytes.
int ncclLLA2ACalcSlots(int maxElts, int maxEltSize) { return maxElts * divide_up(maxEltSize, 8); }

ncclResult_t ncclLLA2ACreateRequirement(int nBlocks, int nSlots, nccl_abi::PacketAllToAll* outHandle,
                                        nccl_abi::ResourceRequirement* outReq) {
  return guarded([&] {
    required(outReq, "outReq") = packet_all_to_all_requirement(nBlocks, nSlots, required(outHandle, "outHandle"));
  });
}

}  // extern "C"
#pragma GCC visibility pop
