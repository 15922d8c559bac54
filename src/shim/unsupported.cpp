// The parts of NCCL's device API that Tutti lacks. Each entry exists so that clients load, and refuses aloud. None
// writes to its outputs.
#include <cstddef>

#include "base/log.hpp"
#include "rma/device_api/abi.hpp"
#include "shim/entry.hpp"

using namespace tutti;

namespace {

ncclResult_t refuse(const char* reason, const char* entry = __builtin_FUNCTION()) {
  return guarded(
      [&] {
        const std::string message = text("{} is not supported: {}", entry, reason);
        log::alert_once(message);
        throw Error(ncclInvalidUsage, message);
      },
      entry);
}

constexpr const char* kNoCft = "Tutti has no CFT, as ncclCommQueryProperties reports";
constexpr const char* kPrivate = "it serves NCCL's own kernels, and the public headers have no device code for it";

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

ncclResult_t ncclGetMultimemDeviceLeInfo(ncclWindow_t, size_t, void*, size_t*) { return refuse(kNoCft); }
ncclResult_t ncclGetPeerDeviceLeInfo(ncclWindow_t, size_t, int, void*, size_t*) { return refuse(kNoCft); }
ncclResult_t ncclGetCftDeviceLeInfo(ncclWindow_t, size_t, int, nccl_abi::Team, void*, size_t*) {
  return refuse(kNoCft);
}

ncclResult_t ncclGinOutboxCreateRequirement(int, int, void*, void*) { return refuse(kPrivate); }
ncclResult_t ncclGinInboxA2ACreateRequirement(nccl_abi::Team, int, int, void*, void*) { return refuse(kPrivate); }

}  // extern "C"
#pragma GCC visibility pop
