// The layouts and constants of release a5f4843, which compiled programs and kernels have built in. Lines are added for
// new releases, and never changed. tests/abi holds NCCL's constants to NVIDIA's header.
#include <nccl.h>
#include <tutti/layout.h>
#include <tutti/tuner.h>

#include <tutti/tutti.hpp>
#include <type_traits>

#define FIXED(Type, bytes, alignment)                                                                          \
  static_assert(sizeof(Type) == (bytes) && alignof(Type) == (alignment) && std::is_trivially_copyable_v<Type>, \
                #Type " has changed")
/// For a structure that starts with its own size, and so may grow at its end.
#define GROWING(Type, bytes, alignment) \
  static_assert(sizeof(Type) >= (bytes) && alignof(Type) == (alignment), #Type " has changed")
#define FIELD(Type, field, offset, bytes)                                                           \
  static_assert(offsetof(Type, field) == (offset) && sizeof(std::declval<Type>().field) == (bytes), \
                #Type "::" #field " has moved or changed its size")

namespace tutti {

FIXED(ncclUniqueId, 128, 1);
FIELD(ncclUniqueId, internal, 0, 128);

GROWING(ncclConfig_t, 120, 8);
FIELD(ncclConfig_t, size, 0, 8);
FIELD(ncclConfig_t, magic, 8, 4);
FIELD(ncclConfig_t, version, 12, 4);
FIELD(ncclConfig_t, blocking, 16, 4);
FIELD(ncclConfig_t, cgaClusterSize, 20, 4);
FIELD(ncclConfig_t, minCTAs, 24, 4);
FIELD(ncclConfig_t, maxCTAs, 28, 4);
FIELD(ncclConfig_t, netName, 32, 8);
FIELD(ncclConfig_t, splitShare, 40, 4);
FIELD(ncclConfig_t, trafficClass, 44, 4);
FIELD(ncclConfig_t, commName, 48, 8);
FIELD(ncclConfig_t, collnetEnable, 56, 4);
FIELD(ncclConfig_t, CTAPolicy, 60, 4);
FIELD(ncclConfig_t, shrinkShare, 64, 4);
FIELD(ncclConfig_t, nvlsCTAs, 68, 4);
FIELD(ncclConfig_t, nChannelsPerNetPeer, 72, 4);
FIELD(ncclConfig_t, nvlinkCentricSched, 76, 4);
FIELD(ncclConfig_t, graphUsageMode, 80, 4);
FIELD(ncclConfig_t, numRmaCtx, 84, 4);
FIELD(ncclConfig_t, maxP2pPeers, 88, 4);
FIELD(ncclConfig_t, graphStreamOrdering, 92, 4);
FIELD(ncclConfig_t, launchOrderImplicit, 96, 4);
FIELD(ncclConfig_t, numRmaSig, 100, 4);
FIELD(ncclConfig_t, rmaEagerInit, 104, 4);
FIELD(ncclConfig_t, hostCftMode, 108, 4);
FIELD(ncclConfig_t, nvlsHostMode, 112, 4);

FIXED(ncclConfigExt_t, 24, 8);
FIELD(ncclConfigExt_t, next, 0, 8);
FIELD(ncclConfigExt_t, key.vendorId, 8, 4);
FIELD(ncclConfigExt_t, key.optionId, 12, 4);
FIELD(ncclConfigExt_t, val.i, 16, 4);
FIELD(ncclConfigExt_t, val.s, 16, 8);
FIELD(ncclConfigExt_t, val.raw, 16, 8);

GROWING(ncclCollConfig_t, 72, 8);
FIELD(ncclCollConfig_t, size, 0, 8);
FIELD(ncclCollConfig_t, magic, 8, 4);
FIELD(ncclCollConfig_t, version, 12, 4);
FIELD(ncclCollConfig_t, ext, 16, 8);
FIELD(ncclCollConfig_t, minCTAs, 24, 4);
FIELD(ncclCollConfig_t, maxCTAs, 28, 4);
FIELD(ncclCollConfig_t, nvlsCTAs, 32, 4);
FIELD(ncclCollConfig_t, cgaClusterSize, 36, 4);
FIELD(ncclCollConfig_t, algSelection, 40, 8);
FIELD(ncclCollConfig_t, forceAlgSelection, 48, 4);
FIELD(ncclCollConfig_t, CTAPolicy, 52, 4);
FIELD(ncclCollConfig_t, userProfilerTag, 56, 8);
FIELD(ncclCollConfig_t, launchCompletionEvent, 64, 8);

GROWING(ncclSimInfo_t, 24, 8);
FIELD(ncclSimInfo_t, size, 0, 8);
FIELD(ncclSimInfo_t, magic, 8, 4);
FIELD(ncclSimInfo_t, version, 12, 4);
FIELD(ncclSimInfo_t, estimatedTime, 16, 4);

GROWING(ncclEncryptionConfig_t, 32, 8);
FIELD(ncclEncryptionConfig_t, size, 0, 8);
FIELD(ncclEncryptionConfig_t, magic, 8, 4);
FIELD(ncclEncryptionConfig_t, version, 12, 4);
FIELD(ncclEncryptionConfig_t, mode, 16, 4);
FIELD(ncclEncryptionConfig_t, psk, 24, 8);

GROWING(ncclCommProperties_t, 152, 8);
FIELD(ncclCommProperties_t, size, 0, 8);
FIELD(ncclCommProperties_t, magic, 8, 4);
FIELD(ncclCommProperties_t, version, 12, 4);
FIELD(ncclCommProperties_t, rank, 16, 4);
FIELD(ncclCommProperties_t, nRanks, 20, 4);
FIELD(ncclCommProperties_t, cudaDev, 24, 4);
FIELD(ncclCommProperties_t, nvmlDev, 28, 4);
FIELD(ncclCommProperties_t, deviceApiSupport, 32, 1);
FIELD(ncclCommProperties_t, multimemSupport, 33, 1);
FIELD(ncclCommProperties_t, ginType, 36, 4);
FIELD(ncclCommProperties_t, nLsaTeams, 40, 4);
FIELD(ncclCommProperties_t, hostRmaSupport, 44, 1);
FIELD(ncclCommProperties_t, railedGinType, 48, 4);
FIELD(ncclCommProperties_t, commHash, 56, 8);
FIELD(ncclCommProperties_t, ginMinStride, 64, 4);
FIELD(ncclCommProperties_t, ginConnectionType, 68, 4);
FIELD(ncclCommProperties_t, ginSupport, 72, 64);
FIELD(ncclCommProperties_t, devCommRuntimeVersionSize, 136, 8);
FIELD(ncclCommProperties_t, cftSupport, 144, 1);
FIELD(ncclCommProperties_t, cftMulticastSupport, 145, 1);
FIELD(ncclCommProperties_t, cftCountedSupport, 146, 1);

FIXED(ncclWaitSignalDesc_t, 16, 4);
FIELD(ncclWaitSignalDesc_t, opCnt, 0, 4);
FIELD(ncclWaitSignalDesc_t, peer, 4, 4);
FIELD(ncclWaitSignalDesc_t, sigIdx, 8, 4);
FIELD(ncclWaitSignalDesc_t, ctx, 12, 4);

FIXED(tuttiLayout_t, 332, 4);
FIELD(tuttiLayout_t, device, 0, 256);
FIELD(tuttiLayout_t, ranks, 256, 4);
FIELD(tuttiLayout_t, hosts, 260, 4);
FIELD(tuttiLayout_t, gpus, 264, 4);
FIELD(tuttiLayout_t, link, 268, 32);
FIELD(tuttiLayout_t, network, 300, 32);

FIXED(tuttiChoice_t, 16, 8);
FIELD(tuttiChoice_t, algorithm, 0, 8);
FIELD(tuttiChoice_t, blocks, 8, 4);
FIELD(tuttiChoice_t, microseconds, 12, 4);

FIXED(tuttiBuffer_t, 40, 8);
FIELD(tuttiBuffer_t, address, 0, 8);
FIELD(tuttiBuffer_t, size, 8, 8);
FIELD(tuttiBuffer_t, handle, 16, 4);
FIELD(tuttiBuffer_t, window, 24, 8);
FIELD(tuttiBuffer_t, offset, 32, 8);

FIXED(Watch, 16, 8);
FIELD(Watch, stop, 0, 8);
FIELD(Watch, awaited, 8, 8);

FIXED(Request, 48, 8);
FIELD(Request, route, 0, 4);
FIELD(Request, source, 8, 8);
FIELD(Request, target, 16, 8);
FIELD(Request, bytes, 24, 8);
FIELD(Request, signal, 32, 8);
FIELD(Request, value, 40, 8);

FIXED(ProxyQueue, 16, 8);
FIELD(ProxyQueue, ring, 0, 8);
FIELD(ProxyQueue, counters, 8, 8);

FIXED(ProxyQueue::Slot, 64, 64);
FIELD(ProxyQueue::Slot, request, 0, 48);
FIELD(ProxyQueue::Slot, ready, 48, 8);
FIELD(ProxyQueue::Slot, done, 56, 8);

FIXED(ProxyQueue::Ring, 65600, 64);
FIELD(ProxyQueue::Ring, slots, 0, 65536);
FIELD(ProxyQueue::Ring, retired, 65536, 8);

FIXED(ProxyQueue::Counters, 16, 8);
FIELD(ProxyQueue::Counters, issued, 0, 8);
FIELD(ProxyQueue::Counters, retired, 8, 8);

FIXED(Relay, 24, 8);
FIELD(Relay, queue, 0, 16);
FIELD(Relay, route, 16, 4);

FIXED(Channel, 64, 8);
FIELD(Channel, outbox, 0, 8);
FIELD(Channel, inbox, 8, 8);
FIELD(Channel, signals, 16, 8);
FIELD(Channel, semaphores, 24, 8);
FIELD(Channel, peer, 32, 4);
FIELD(Channel, route, 36, 4);
FIELD(Channel, outbox_offset, 40, 8);
FIELD(Channel, inbox_offset, 48, 8);
FIELD(Channel, signal_offset, 56, 8);

FIXED(Channel::Notice, 32, 8);
FIELD(Channel::Notice, offset, 0, 8);
FIELD(Channel::Notice, bytes, 8, 8);
FIELD(Channel::Notice, semaphore, 16, 4);
FIELD(Channel::Notice, value, 24, 8);

FIXED(DeviceSemaphore, 112, 8);
FIELD(DeviceSemaphore, channel, 0, 64);
FIELD(DeviceSemaphore, sent, 64, 8);
FIELD(DeviceSemaphore, consumed, 72, 8);
FIELD(DeviceSemaphore, queue, 80, 16);
FIELD(DeviceSemaphore, watch, 96, 16);

FIXED(Port, 120, 8);
FIELD(Port, outbox, 0, 8);
FIELD(Port, inbox, 8, 8);
FIELD(Port, remote, 16, 8);
FIELD(Port, outbox_bytes, 24, 8);
FIELD(Port, inbox_bytes, 32, 8);
FIELD(Port, remote_bytes, 40, 8);
FIELD(Port, network, 48, 24);
FIELD(Port, courier, 72, 24);
FIELD(Port, watch, 96, 16);
FIELD(Port, peer, 112, 4);

FIXED(Row, 512, 16);
FIELD(Row, word, 0, 512);

FIXED(Notification, 16, 8);
FIELD(Notification, id, 0, 4);
FIELD(Notification, value, 8, 8);

FIXED(Buffer, 40, 8);

static_assert(tuttiBackendDefault == 0 && tuttiBackendCuda == 1 && tuttiBackendHost == 2);
static_assert(tuttiTransportMemory == 0 && tuttiTransportVerbs == 1 && tuttiTransportTcp == 2);
static_assert(tuttiPlaceDevice == 0 && tuttiPlaceHost == 1);
static_assert(tuttiHostToHost == 0 && tuttiHostToDevice == 1 && tuttiDeviceToDevice == 2);
static_assert(TUTTI_NOTIFICATIONS == 4096 && TUTTI_ANY_RANK == -1);

static_assert(Watch::kWaiting == 1 && Watch::kDisagrees == 2);
static_assert(Request::kNoSignal == ~std::uint64_t{0} && ProxyQueue::kSlots == 1024);
static_assert(kRowBytes == 512);
static_assert(NarrowPackets::kPayloadBytes == 512 && NarrowPackets::kWireBytes == 1024);
static_assert(LinePackets::kPayloadBytes == 448 && LinePackets::kWireBytes == 512);

}  // namespace tutti
