// NCCL's device-side API, with which clients' own kernels communicate. Tutti has none: each entry exists so that
// clients load, and refuses aloud. None writes to its outputs.
#include <cstddef>

#include "base/log.hpp"
#include "shim/entry.hpp"

using namespace tutti;

namespace {

/// Printed whatever NCCL_DEBUG says, since some of these entries have no status to return.
ncclResult_t refuse(const char* entry = __builtin_FUNCTION()) {
  return guarded(
      [&] {
        const std::string message = text(
            "{} is not supported: Tutti has no device-side API. Turn off the client's feature that needs it", entry);
        log::alert_once(message);
        throw Error(ncclInvalidUsage, message);
      },
      entry);
}

/// For entries that return no status. `nothing` is what NCCL's own give when they fail.
template <class Result>
Result refuse_with(Result nothing, const char* entry = __builtin_FUNCTION()) {
  refuse(entry);
  return nothing;
}

}  // namespace

// The two types that these entries take by value. All others are behind pointers, and so are void here.
struct ncclTeam {
  int ranks;
  int rank;
  int stride;
};

struct ncclMultimemHandle {
  void* base;
};

#pragma GCC visibility push(default)
extern "C" {

ncclResult_t ncclDevCommCreate(ncclComm_t, const void*, void*) { return refuse(); }
ncclResult_t ncclDevCommDestroy(ncclComm_t, const void*) { return refuse(); }

ncclResult_t ncclGetLsaDevicePointer(ncclWindow_t, size_t, int, void**) { return refuse(); }
ncclResult_t ncclGetPeerDevicePointer(ncclWindow_t, size_t, int, void**) { return refuse(); }
ncclResult_t ncclGetLsaMultimemDevicePointer(ncclWindow_t, size_t, void**) { return refuse(); }
ncclResult_t ncclGetMultimemDevicePointer(ncclWindow_t, size_t, ncclMultimemHandle, void**) { return refuse(); }
ncclResult_t ncclGetMultimemDeviceLeInfo(ncclWindow_t, size_t, void*, size_t*) { return refuse(); }
ncclResult_t ncclGetPeerDeviceLeInfo(ncclWindow_t, size_t, int, void*, size_t*) { return refuse(); }
ncclResult_t ncclGetCftDeviceLeInfo(ncclWindow_t, size_t, int, ncclTeam, void*, size_t*) { return refuse(); }

ncclTeam ncclTeamWorld(ncclComm_t) { return refuse_with(ncclTeam{}); }
ncclTeam ncclTeamLsa(ncclComm_t) { return refuse_with(ncclTeam{}); }
ncclTeam ncclTeamRail(ncclComm_t) { return refuse_with(ncclTeam{}); }
ncclTeam ncclTeamCft(ncclComm_t, int) { return refuse_with(ncclTeam{}); }
ncclTeam ncclTeamCftMultimem(ncclComm_t) { return refuse_with(ncclTeam{}); }
int ncclTeamRankToWorld(ncclComm_t, ncclTeam, int) { return refuse_with(-1); }
int ncclTeamRankToLsa(ncclComm_t, ncclTeam, int) { return refuse_with(-1); }

int ncclLLA2ACalcSlots(int, int) { return refuse_with(0); }
ncclResult_t ncclLLA2ACreateRequirement(int, int, void*, void*) { return refuse(); }
ncclResult_t ncclLsaBarrierCreateRequirement(ncclTeam, int, void*, void*) { return refuse(); }
ncclResult_t ncclGinBarrierCreateRequirement(ncclComm_t, ncclTeam, int, void*, void*) { return refuse(); }
ncclResult_t ncclGinOutboxCreateRequirement(int, int, void*, void*) { return refuse(); }
ncclResult_t ncclGinInboxA2ACreateRequirement(ncclTeam, int, int, void*, void*) { return refuse(); }

}  // extern "C"
#pragma GCC visibility pop
