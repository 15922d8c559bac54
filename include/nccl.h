/* NCCL's host ABI up to release 2.32, as Tutti implements it. Valid C11 and C++, with or without a CUDA toolkit.
 * docs/compatibility.md says which calls and fields Tutti acts on. */
#ifndef NCCL_H_
#define NCCL_H_

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Programs written for NCCL expect its header to bring in CUDA's. */
#if !defined(TUTTI_NO_CUDA_HEADERS) && defined(__has_include)
#if __has_include(<cuda_runtime.h>) && __has_include(<cuda_bf16.h>)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#if defined(__cplusplus) && __has_include(<cuda_fp8.h>)
#include <cuda_fp8.h>
#endif
#endif
#endif

/* The same as CUDA's own definitions, so either header may come first. */
typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;

/* The release that ncclGetVersion reports, unless TUTTI_NCCL_VERSION names another. */
#define NCCL_MAJOR 2
#define NCCL_MINOR 32
#define NCCL_PATCH 7
#define NCCL_SUFFIX ""
#define NCCL_VERSION_CODE 23207
#define NCCL_VERSION(major, minor, patch) \
  ((major) * ((major) <= 2 && (minor) <= 8 ? 1000 : 10000) + 100 * (minor) + (patch))

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Handles and enumerations ---- */

typedef struct ncclComm* ncclComm_t;
typedef struct ncclWindow_vidmem* ncclWindow_t;
typedef struct ncclParamHandle* ncclParamHandle_t;
#define NCCL_COMM_NULL NULL

/* Names a communicator that is being formed. One rank makes it, and the program passes it to the others. */
#define NCCL_UNIQUE_ID_BYTES 128
typedef struct {
  char internal[NCCL_UNIQUE_ID_BYTES];
} ncclUniqueId;

typedef enum {
  ncclSuccess = 0,
  ncclUnhandledCudaError = 1,
  ncclSystemError = 2,
  ncclInternalError = 3,
  ncclInvalidArgument = 4,
  ncclInvalidUsage = 5,
  ncclRemoteError = 6,
  ncclInProgress = 7, /* From non-blocking communicators only: poll ncclCommGetAsyncError. */
  ncclTimeout = 8,    /* Never returned, since some clients do not know it. */
  ncclNumResults = 9
} ncclResult_t;

typedef enum {
  ncclInt8 = 0,
  ncclUint8 = 1,
  ncclInt32 = 2,
  ncclUint32 = 3,
  ncclInt64 = 4,
  ncclUint64 = 5,
  ncclFloat16 = 6,
  ncclFloat32 = 7,
  ncclFloat64 = 8,
  ncclBfloat16 = 9,
  ncclFloat8e4m3 = 10,
  ncclFloat8e5m2 = 11,
  ncclNumTypes = 12,
  ncclChar = ncclInt8,
  ncclInt = ncclInt32,
  ncclHalf = ncclFloat16,
  ncclFloat = ncclFloat32,
  ncclDouble = ncclFloat64
} ncclDataType_t;

/* Values from ncclNumOps up come from ncclRedOpCreatePreMulSum. */
typedef enum {
  ncclSum = 0,
  ncclProd = 1,
  ncclMax = 2,
  ncclMin = 3,
  ncclAvg = 4,
  ncclNumOps = 5,
  ncclMaxRedOp = INT_MAX
} ncclRedOp_t;

typedef enum {
  ncclScalarDevice = 0,       /* Read by each kernel that uses it. */
  ncclScalarHostImmediate = 1 /* Read once, when the operator is made. */
} ncclScalarResidence_t;

typedef enum {
  ncclStatGpuMemSuspend = 0,   /* Bytes that ncclCommSuspend can release. */
  ncclStatGpuMemSuspended = 1, /* 1 while suspended, else 0. */
  ncclStatGpuMemPersist = 2,   /* Bytes that it cannot. */
  ncclStatGpuMemTotal = 3
} ncclCommMemStat_t;

/* ---- Flags ---- */

#define NCCL_SPLIT_NOCOLOR (-1)
#define NCCL_SHRINK_DEFAULT 0
#define NCCL_SHRINK_ABORT 1 /* End the parent's running calls first. */
#define NCCL_REVOKE_DEFAULT 0
#define NCCL_SUSPEND_MEM 1

#define NCCL_WIN_DEFAULT 0
#define NCCL_WIN_COLL_SYMMETRIC 1 /* A promise that all ranks use the same offsets in each collective. */
#define NCCL_WIN_STRICT_ORDERING 2
#define NCCL_WIN_GIN_ONLY 4
#define NCCL_WIN_CFT_COUNTED 8
#define NCCL_WIN_REQUIRED_ALIGNMENT 4096

#define NCCL_CTA_POLICY_DEFAULT 0
#define NCCL_CTA_POLICY_EFFICIENCY 1
#define NCCL_CTA_POLICY_ZERO 2

/* ---- Versioned structures ----
 * Each starts with its size, a magic number and the caller's version, and grows only at its end. Start from the
 * matching _INITIALIZER, and leave those three fields alone. */

#define NCCL_API_MAGIC 0xcafebeef
#define NCCL_CONFIG_UNDEF_INT INT_MIN
#define NCCL_CONFIG_UNDEF_PTR NULL
#define NCCL_UNDEF_FLOAT (-1.0f)

typedef enum {
  ncclHostCftDefault = NCCL_CONFIG_UNDEF_INT,
  ncclHostCftEnable = 1,
  ncclHostCftDisable = 2,
  ncclHostCftFallback = 3
} ncclHostCftMode_t;

typedef enum {
  ncclNvlsHostModeDefault = NCCL_CONFIG_UNDEF_INT,
  ncclNvlsHostModeEnable = 0,
  ncclNvlsHostModeDisableTransport = 1,
  ncclNvlsHostModeDisableSymmetricMultimem = 2,
  ncclNvlsHostModeDisable = INT_MAX
} ncclNvlsHostMode_t;

/* A communicator's options. */
typedef struct ncclConfig_v23100 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  int blocking; /* 0: calls that wait for peers return ncclInProgress instead. */
  int cgaClusterSize;
  int minCTAs;
  int maxCTAs; /* The most blocks that one kernel may use. */
  const char* netName;
  int splitShare;
  int trafficClass;
  const char* commName; /* Appears in errors, logs and traces. */
  int collnetEnable;
  int CTAPolicy;
  int shrinkShare;
  int nvlsCTAs;
  int nChannelsPerNetPeer;
  int nvlinkCentricSched;
  int graphUsageMode;
  int numRmaCtx;
  int maxP2pPeers;
  int graphStreamOrdering;
  int launchOrderImplicit;
  int numRmaSig;
  int rmaEagerInit;
  int hostCftMode;
  int nvlsHostMode;
} ncclConfig_t;

#define TUTTI_UNSET_2 NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_INT
#define TUTTI_UNSET_4 TUTTI_UNSET_2, TUTTI_UNSET_2
#define NCCL_CONFIG_INITIALIZER                                                                                       \
  {                                                                                                                   \
    sizeof(ncclConfig_t), NCCL_API_MAGIC, NCCL_VERSION_CODE, TUTTI_UNSET_4, NULL, TUTTI_UNSET_2, NULL, TUTTI_UNSET_4, \
        TUTTI_UNSET_4, TUTTI_UNSET_4, TUTTI_UNSET_2, NCCL_CONFIG_UNDEF_INT                                            \
  }

/* One link in a list of vendors' own options. */
typedef struct ncclConfigExt {
  struct ncclConfigExt* next;
  struct {
    int vendorId;
    int optionId;
  } key;
  union {
    int i;
    const char* s;
    void* raw;
  } val;
} ncclConfigExt_t;

/* One collective's options. All ranks must give the same ones. */
typedef struct ncclCollConfig_v23200 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  ncclConfigExt_t* ext;
  int minCTAs;
  int maxCTAs;
  int nvlsCTAs;
  int cgaClusterSize;
  const char* algSelection;
  int forceAlgSelection;
  int CTAPolicy;
  uint64_t userProfilerTag;
  cudaEvent_t launchCompletionEvent;
} ncclCollConfig_t;

#define NCCL_COLLCONFIG_INITIALIZER                                                                                   \
  {                                                                                                                   \
    sizeof(ncclCollConfig_t), NCCL_API_MAGIC, NCCL_VERSION_CODE, NULL, TUTTI_UNSET_4, NULL, 1, NCCL_CONFIG_UNDEF_INT, \
        0, NULL                                                                                                       \
  }

typedef struct ncclSimInfo_v22200 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  float estimatedTime; /* Microseconds. */
} ncclSimInfo_t;

#define NCCL_SIM_INFO_INITIALIZER \
  { sizeof(ncclSimInfo_t), 0x74685283, NCCL_VERSION_CODE, NCCL_UNDEF_FLOAT }

typedef enum { NCCL_ENCRYPTION_MODE_NONE = 0, NCCL_ENCRYPTION_MODE_PSK = 1 } ncclEncryptionMode_t;

typedef struct ncclEncryptionConfig_v23200 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  int mode;
  const char* psk;
} ncclEncryptionConfig_t;

#define NCCL_ENCRYPTION_CONFIG_INITIALIZER \
  { sizeof(ncclEncryptionConfig_t), NCCL_API_MAGIC, NCCL_VERSION_CODE, NCCL_ENCRYPTION_MODE_NONE, NULL }

/* Networking from inside the caller's own kernels. Programs that use it are compiled with NVIDIA's headers. */
typedef enum { NCCL_GIN_TYPE_NONE = 0, NCCL_GIN_TYPE_PROXY = 2 } ncclGinType_t;
typedef enum { NCCL_GIN_CONNECTION_NONE = 0, NCCL_GIN_CONNECTION_FULL = 1 } ncclGinConnectionType_t;

typedef struct ncclCommProperties {
  size_t size;
  unsigned int magic;
  unsigned int version;
  int rank;
  int nRanks;
  int cudaDev;
  int nvmlDev;
  bool deviceApiSupport;
  bool multimemSupport;
  ncclGinType_t ginType;
  int nLsaTeams;
  bool hostRmaSupport; /* ncclPutSignal, ncclSignal and ncclWaitSignal work. */
  ncclGinType_t railedGinType;
  uint64_t commHash;
  int ginMinStride;
  ncclGinConnectionType_t ginConnectionType;
  bool ginSupport[64];
  size_t devCommRuntimeVersionSize;
  bool cftSupport;
  bool cftMulticastSupport;
  bool cftCountedSupport;
} ncclCommProperties_t;

#define NCCL_COMM_PROPERTIES_INITIALIZER \
  { sizeof(ncclCommProperties_t), NCCL_API_MAGIC, NCCL_VERSION_CODE }

/* Asks ncclWaitSignal for `opCnt` more signals from `peer`. */
typedef struct {
  int opCnt;
  int peer;
  int sigIdx;
  int ctx;
} ncclWaitSignalDesc_t;

#pragma GCC visibility push(default)

/* ---- The library ---- */

ncclResult_t ncclGetVersion(int* version);
const char* ncclGetErrorString(ncclResult_t result);
/* What went wrong last, in words. `comm` may be NULL; the result never is. */
const char* ncclGetLastError(ncclComm_t comm);
/* Reads NCCL_DEBUG and NCCL_DEBUG_FILE again. */
void ncclResetDebugInit(void);
/* Refuses every mode but NCCL_ENCRYPTION_MODE_NONE. */
ncclResult_t ncclSetEncryption(const ncclEncryptionConfig_t* config);

/* Memory that can be registered as a window. */
ncclResult_t ncclMemAlloc(void** pointer, size_t bytes);
ncclResult_t ncclMemFree(void* pointer);

/* ---- Making and ending communicators ----
 * A communicator belongs to the GPU that is current when it is made. One thread that makes several ranks must put the
 * calls in a group. A NULL `config` means the defaults, or the parent's options where there is a parent. */

ncclResult_t ncclGetUniqueId(ncclUniqueId* id);
ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank);
ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank, ncclConfig_t* config);
/* All ranks give the same ids in the same order. */
ncclResult_t ncclCommInitRankScalable(ncclComm_t* comm, int ranks, int rank, int id_count, ncclUniqueId* ids,
                                      ncclConfig_t* config);
/* Makes every rank in this process. NULL `devices` means the first `ranks` GPUs. */
ncclResult_t ncclCommInitAll(ncclComm_t* comms, int ranks, const int* devices);

/* Ranks of one `color` form a child, ordered by `key`. NCCL_SPLIT_NOCOLOR takes part but gets NULL. */
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* child, ncclConfig_t* config);
/* Called only by the ranks that stay. */
ncclResult_t ncclCommShrink(ncclComm_t comm, int* excluded, int excluded_count, ncclComm_t* child, ncclConfig_t* config,
                            int flags);
/* An id for one ncclCommGrow. */
ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId* id);
/* Members give `comm` and rank -1, and the one that made `id` gives that too. Newcomers give NULL, `id` and a rank. */
ncclResult_t ncclCommGrow(ncclComm_t comm, int ranks, const ncclUniqueId* id, int rank, ncclComm_t* child,
                          ncclConfig_t* config);

/* Waits for the calls made so far. */
ncclResult_t ncclCommFinalize(ncclComm_t comm);
ncclResult_t ncclCommDestroy(ncclComm_t comm);
/* Ends running calls and frees the communicator. Any thread may call it, on one rank alone. */
ncclResult_t ncclCommAbort(ncclComm_t comm);
/* Ends running calls, and leaves the communicator fit only to be split, shrunk or destroyed. */
ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags);

/* Gives GPU memory back until ncclCommResume. No call may be made in between. */
ncclResult_t ncclCommSuspend(ncclComm_t comm, int flags);
ncclResult_t ncclCommResume(ncclComm_t comm);

/* ---- Queries ---- */

ncclResult_t ncclCommCount(ncclComm_t comm, int* ranks);
ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank);
ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device);
/* Where a dead peer, a broken link or a mismatched call shows. Safe to poll from any thread. */
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state);
ncclResult_t ncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t stat, uint64_t* value);
ncclResult_t ncclCommQueryProperties(ncclComm_t comm, ncclCommProperties_t* properties);

/* ---- Registered memory ---- */

ncclResult_t ncclCommRegister(ncclComm_t comm, void* buffer, size_t bytes, void** handle);
ncclResult_t ncclCommDeregister(ncclComm_t comm, void* handle);
/* Called by all ranks. Lets the peers reach `buffer` directly. */
ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* buffer, size_t bytes, ncclWindow_t* window, int flags);
ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window);
ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t window, void** buffer);

/* ---- Collectives ----
 * All ranks make the same calls in the same order. On a GPU a call returns once it is queued on `stream`. A call is in
 * place when the smaller buffer is this rank's own part of the larger. */

/* Every rank gets the reduction of all ranks' `count` elements, with the same bits. */
ncclResult_t ncclAllReduce(const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream);
/* Rank r gets part r of the reduction. `send` holds one part of `count` elements for each rank. */
ncclResult_t ncclReduceScatter(const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream);
/* Only `root` gets the reduction, and only it needs a `recv`. */
ncclResult_t ncclReduce(const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op, int root,
                        ncclComm_t comm, cudaStream_t stream);
/* Every rank gets each rank's `count` elements, in rank order. */
ncclResult_t ncclAllGather(const void* send, void* recv, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream);
/* Every rank gets the root's elements. Only the root needs a `send`. */
ncclResult_t ncclBroadcast(const void* send, void* recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                           cudaStream_t stream);
/* Part j of rank i's `send` becomes part i of rank j's `recv`. A part is `count` elements. */
ncclResult_t ncclAlltoAll(const void* send, void* recv, size_t count, ncclDataType_t type, ncclComm_t comm,
                          cudaStream_t stream);
/* The root gets each rank's `count` elements, in rank order. */
ncclResult_t ncclGather(const void* send, void* recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                        cudaStream_t stream);
/* Rank r gets part r of the root's `send`. A part is `count` elements. */
ncclResult_t ncclScatter(const void* send, void* recv, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                         cudaStream_t stream);
/* ncclBroadcast in place. */
ncclResult_t ncclBcast(void* buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream);

/* The same, with options for the one call. `config` may be NULL. */
ncclResult_t ncclAllReduceConfig(const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op,
                                 ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config);
ncclResult_t ncclReduceScatterConfig(const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op,
                                     ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config);
ncclResult_t ncclReduceConfig(const void* send, void* recv, size_t count, ncclDataType_t type, ncclRedOp_t op, int root,
                              ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config);
ncclResult_t ncclAllGatherConfig(const void* send, void* recv, size_t count, ncclDataType_t type, ncclComm_t comm,
                                 cudaStream_t stream, const ncclCollConfig_t* config);
ncclResult_t ncclBroadcastConfig(const void* send, void* recv, size_t count, ncclDataType_t type, int root,
                                 ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config);
ncclResult_t ncclAlltoAllConfig(const void* send, void* recv, size_t count, ncclDataType_t type, ncclComm_t comm,
                                cudaStream_t stream, const ncclCollConfig_t* config);
ncclResult_t ncclGatherConfig(const void* send, void* recv, size_t count, ncclDataType_t type, int root,
                              ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config);
ncclResult_t ncclScatterConfig(const void* send, void* recv, size_t count, ncclDataType_t type, int root,
                               ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config);

/* An operator that multiplies this rank's input by `scalar` and then sums. It may be destroyed once a call has it. */
ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t type,
                                      ncclScalarResidence_t residence, ncclComm_t comm);
ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm);

/* ---- Between two ranks ---- */

/* Sends and receives match in order. Those that depend on each other to finish go in one group. */
ncclResult_t ncclSend(const void* send, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream);
ncclResult_t ncclRecv(void* recv, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream);

/* Writes into the peer's part of `window`, `offset` bytes in, and then signals it. */
ncclResult_t ncclPutSignal(const void* send, size_t count, ncclDataType_t type, int peer, ncclWindow_t window,
                           size_t offset, int signal, int context, unsigned int flags, ncclComm_t comm,
                           cudaStream_t stream);
ncclResult_t ncclSignal(int peer, int signal, int context, unsigned int flags, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclWaitSignal(int wait_count, ncclWaitSignalDesc_t* waits, ncclComm_t comm, cudaStream_t stream);

/* ---- Groups ----
 * A thread's calls are held until its outermost ncclGroupEnd, and then run together. */

ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);
/* Drops the held calls, and estimates how long they would have taken. */
ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t* estimate);

/* ---- Settings ----
 * A key is a variable's name. The library owns what is returned, until this thread calls the same function again. */

ncclResult_t ncclParamBind(ncclParamHandle_t* handle, const char* key);
ncclResult_t ncclParamGetI8(ncclParamHandle_t handle, int8_t* value);
ncclResult_t ncclParamGetI16(ncclParamHandle_t handle, int16_t* value);
ncclResult_t ncclParamGetI32(ncclParamHandle_t handle, int32_t* value);
ncclResult_t ncclParamGetI64(ncclParamHandle_t handle, int64_t* value);
ncclResult_t ncclParamGetU8(ncclParamHandle_t handle, uint8_t* value);
ncclResult_t ncclParamGetU16(ncclParamHandle_t handle, uint16_t* value);
ncclResult_t ncclParamGetU32(ncclParamHandle_t handle, uint32_t* value);
ncclResult_t ncclParamGetU64(ncclParamHandle_t handle, uint64_t* value);
ncclResult_t ncclParamGetStr(ncclParamHandle_t handle, const char** value);
ncclResult_t ncclParamGet(ncclParamHandle_t handle, void* value, int capacity, int* length);
ncclResult_t ncclParamGetParameter(const char* key, const char** value, int* length);
ncclResult_t ncclParamGetAllParameterKeys(const char*** keys, int* count);
void ncclParamDumpAll(void);

/* ---- Second names, through which a profiler that wraps a function reaches the library ---- */

/* clang-format off */
#define TUTTI_TWIN(name) __typeof__(nccl##name) pnccl##name;
TUTTI_TWIN(AllGather) TUTTI_TWIN(AllGatherConfig) TUTTI_TWIN(AllReduce) TUTTI_TWIN(AllReduceConfig) TUTTI_TWIN(AlltoAll)
TUTTI_TWIN(AlltoAllConfig) TUTTI_TWIN(Bcast) TUTTI_TWIN(Broadcast) TUTTI_TWIN(BroadcastConfig) TUTTI_TWIN(CommAbort)
TUTTI_TWIN(CommCount) TUTTI_TWIN(CommCuDevice) TUTTI_TWIN(CommDeregister) TUTTI_TWIN(CommDestroy)
TUTTI_TWIN(CommFinalize) TUTTI_TWIN(CommGetAsyncError) TUTTI_TWIN(CommGetUniqueId) TUTTI_TWIN(CommGrow)
TUTTI_TWIN(CommInitAll) TUTTI_TWIN(CommInitRank) TUTTI_TWIN(CommInitRankConfig) TUTTI_TWIN(CommInitRankScalable)
TUTTI_TWIN(CommMemStats) TUTTI_TWIN(CommQueryProperties) TUTTI_TWIN(CommRegister) TUTTI_TWIN(CommResume)
TUTTI_TWIN(CommRevoke) TUTTI_TWIN(CommShrink) TUTTI_TWIN(CommSplit) TUTTI_TWIN(CommSuspend) TUTTI_TWIN(CommUserRank)
TUTTI_TWIN(CommWindowDeregister) TUTTI_TWIN(CommWindowRegister) TUTTI_TWIN(Gather) TUTTI_TWIN(GatherConfig)
TUTTI_TWIN(GetErrorString) TUTTI_TWIN(GetLastError) TUTTI_TWIN(GetUniqueId) TUTTI_TWIN(GetVersion) TUTTI_TWIN(GroupEnd)
TUTTI_TWIN(GroupSimulateEnd) TUTTI_TWIN(GroupStart) TUTTI_TWIN(MemAlloc) TUTTI_TWIN(MemFree) TUTTI_TWIN(ParamBind)
TUTTI_TWIN(ParamDumpAll) TUTTI_TWIN(ParamGet) TUTTI_TWIN(ParamGetAllParameterKeys) TUTTI_TWIN(ParamGetI16)
TUTTI_TWIN(ParamGetI32) TUTTI_TWIN(ParamGetI64) TUTTI_TWIN(ParamGetI8) TUTTI_TWIN(ParamGetParameter)
TUTTI_TWIN(ParamGetStr) TUTTI_TWIN(ParamGetU16) TUTTI_TWIN(ParamGetU32) TUTTI_TWIN(ParamGetU64) TUTTI_TWIN(ParamGetU8)
TUTTI_TWIN(PutSignal) TUTTI_TWIN(Recv) TUTTI_TWIN(RedOpCreatePreMulSum) TUTTI_TWIN(RedOpDestroy) TUTTI_TWIN(Reduce)
TUTTI_TWIN(ReduceConfig) TUTTI_TWIN(ReduceScatter) TUTTI_TWIN(ReduceScatterConfig) TUTTI_TWIN(ResetDebugInit)
TUTTI_TWIN(Scatter) TUTTI_TWIN(ScatterConfig) TUTTI_TWIN(Send) TUTTI_TWIN(SetEncryption) TUTTI_TWIN(Signal)
TUTTI_TWIN(WaitSignal) TUTTI_TWIN(WinGetUserPtr)
#undef TUTTI_TWIN
/* clang-format on */

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
#endif
