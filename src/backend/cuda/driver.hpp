// CUDA's driver API, opened at run time. The runtime API is not used, so nothing happens when the library loads.
#pragma once
#include <cuda.h>

#include <string>
#include <string_view>

namespace tutti {

// Every driver for CUDA 12 has these. A versioned name is spelt out where toolkits differ on the plain one.
// clang-format off
#define TUTTI_DRIVER_FUNCTIONS(X) \
  X(cuInit) X(cuGetErrorString) X(cuDeviceGet) X(cuDeviceGetCount) X(cuDeviceGetName) X(cuDeviceGetUuid_v2) \
  X(cuDeviceGetPCIBusId) X(cuDeviceGetAttribute) X(cuDeviceGetP2PAttribute) X(cuDeviceCanAccessPeer) \
  X(cuDevicePrimaryCtxRetain) X(cuCtxGetCurrent) X(cuCtxGetDevice) X(cuCtxGetId) X(cuCtxPushCurrent) \
  X(cuCtxPopCurrent) X(cuThreadExchangeStreamCaptureMode) X(cuModuleLoadData) X(cuModuleGetFunction) \
  X(cuLaunchKernelEx) X(cuMemGetAllocationGranularity) X(cuMemCreate) X(cuMemRelease) X(cuMemAddressReserve) \
  X(cuMemAddressFree) X(cuMemMap) X(cuMemUnmap) X(cuMemSetAccess) X(cuMemExportToShareableHandle) \
  X(cuMemImportFromShareableHandle) X(cuMemRetainAllocationHandle) X(cuMemGetAddressRange) \
  X(cuMemGetHandleForAddressRange) X(cuPointerGetAttribute) X(cuMemHostRegister) X(cuMemHostUnregister) \
  X(cuMemHostGetDevicePointer) X(cuMemcpyAsync) X(cuMemsetD8Async) X(cuStreamCreate) X(cuStreamSynchronize) \
  X(cuStreamGetId) X(cuStreamWaitEvent) X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventQuery) \
  X(cuGraphAddEventRecordNode) X(cuUserObjectCreate) X(cuGraphRetainUserObject) X(cuStreamWriteValue32) \
  X(cuFuncGetAttribute) X(cuCtxGetLimit) X(cuCtxSetLimit) X(cuCtxSynchronize) X(cuDeviceTotalMem) \
  X(cuStreamBatchMemOp)
// clang-format on

struct Driver {
#define TUTTI_DECLARE(name) decltype(&::name) name;
  TUTTI_DRIVER_FUNCTIONS(TUTTI_DECLARE)
#undef TUTTI_DECLARE
};

// Toolkits before 12.3 lack some of these.
inline constexpr int kFabricHandlesSince = 12030;
inline constexpr int kMulticastSince = 12010;
inline constexpr auto kFabricHandleType = static_cast<CUmemAllocationHandleType>(0x8);
inline constexpr auto kFabricHandlesSupported = static_cast<CUdevice_attribute>(128);
inline constexpr auto kMulticastSupported = static_cast<CUdevice_attribute>(132);
#if CUDA_VERSION >= 12030
static_assert(kFabricHandleType == CU_MEM_HANDLE_TYPE_FABRIC &&
              kFabricHandlesSupported == CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED &&
              kMulticastSupported == CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED);
#endif

/// Opens the driver on first use, or throws with the reason.
const Driver& driver();

/// Null if the driver is too old for it.
void* find_in_driver(const char* name);

/// Calls such a function. Not every toolkit declares it, so the arguments give its type.
template <class... Arguments>
CUresult call_untyped(void* function, Arguments... arguments) {
  if (function == nullptr) return CUDA_ERROR_NOT_SUPPORTED;
  return reinterpret_cast<CUresult (*)(Arguments...)>(function)(arguments...);
}

/// 12020 for CUDA 12.2.
int driver_version();

/// For a driver that is older than this build's toolkit, a sentence to append that says which it needs. Else empty.
std::string advice_on_driver();

std::string describe(CUresult result);

/// Throws an ncclUnhandledCudaError, "cannot ATTEMPT: CUDA's reason", unless `result` is success.
void check(CUresult result, std::string_view attempt);

inline CUdeviceptr device_pointer(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

/// Makes a context current, and lets this thread call CUDA while another captures a graph in global mode.
/// It never throws: after a reset, or while the process exits, the calls inside it fail instead.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  bool pushed_ = false;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace tutti
