/* Tutti's building blocks, on an ncclComm_t. docs/primitives.md explains them, and tutti.hpp wraps them for C++.
 *
 * ncclGetLastError has the cause of any error. Sizes and offsets are in bytes. A handle that has been destroyed gives
 * an error, and destroying NULL does nothing. Handles may be destroyed in any order, also after their communicator.
 * `seconds` limits a wait, which then returns ncclTimeout; a negative number is no limit. */
#ifndef TUTTI_PRIMITIVES_H_
#define TUTTI_PRIMITIVES_H_
#include <nccl.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct tuttiConnection* tuttiConnection_t;
typedef struct tuttiMemory* tuttiMemory_t;
typedef struct tuttiPort* tuttiPort_t;
typedef struct tuttiSemaphore* tuttiSemaphore_t;
typedef struct tuttiPool* tuttiPool_t;
typedef struct tuttiSegment* tuttiSegment_t;

typedef enum { tuttiBackendDefault = 0, tuttiBackendCuda = 1, tuttiBackendHost = 2 } tuttiBackend_t;
typedef enum {
  tuttiTransportMemory = 0,
  tuttiTransportVerbs = 1,
  tuttiTransportTcp = 2,
  tuttiTransportOther = 3 /* A network with no value of its own. tuttiCommGetLayout gives its name. */
} tuttiTransport_t;
/* Kernels can reach both. On the host backend they are the same. */
typedef enum { tuttiPlaceDevice = 0, tuttiPlaceHost = 1 } tuttiPlace_t;
typedef enum { tuttiHostToHost = 0, tuttiHostToDevice = 1, tuttiDeviceToDevice = 2 } tuttiSemaphoreKind_t;

/* ---- Communicators ---- */

/* ncclCommInitRank with a choice of backend and of GPU. A negative `device` is the current one. */
ncclResult_t tuttiCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank, tuttiBackend_t backend,
                               int device);
ncclResult_t tuttiCommBackend(ncclComm_t comm, tuttiBackend_t* backend);
/* Waits until the calls that this rank has enqueued have ended, and its writes from the host have landed. */
ncclResult_t tuttiCommFlush(ncclComm_t comm);
/* Collective. Flushes, and waits until every rank has. */
ncclResult_t tuttiCommBarrier(ncclComm_t comm);
/* Writes whole lines to standard output, each after "[RANK] ". Control characters but tabs are escaped. */
ncclResult_t tuttiCommPrint(ncclComm_t comm, const char* message, size_t length);

/* ---- Connections ---- */

/* Both ranks call it, and then create their ports and semaphores to each other in the same order. */
ncclResult_t tuttiConnectionCreate(ncclComm_t comm, int peer, tuttiConnection_t* connection);
ncclResult_t tuttiConnectionTransport(tuttiConnection_t connection, tuttiTransport_t* transport);
ncclResult_t tuttiConnectionDestroy(tuttiConnection_t connection);

/* ---- Registered memory, and the ports through which it is handed to a peer ---- */

/* Zeroed. */
ncclResult_t tuttiMemoryAllocate(ncclComm_t comm, size_t bytes, tuttiPlace_t place, tuttiMemory_t* memory);
/* The caller's memory, of any kind. Peers can map it only if it came from ncclMemAlloc or cuMemCreate. */
ncclResult_t tuttiMemoryRegister(ncclComm_t comm, void* address, size_t bytes, tuttiMemory_t* memory);
ncclResult_t tuttiMemoryAddress(tuttiMemory_t memory, void** address);
ncclResult_t tuttiMemoryDestroy(tuttiMemory_t memory);

/* Both ranks call it. Each hands its `inbox` to the other, and will put from its `outbox`. They may be the same. */
ncclResult_t tuttiPortCreate(tuttiConnection_t connection, tuttiMemory_t outbox, tuttiMemory_t inbox,
                             tuttiPort_t* port);
/* From the host. The source may be overwritten on return, and no later signal from the host overtakes the data. */
ncclResult_t tuttiPortPut(tuttiPort_t port, size_t target, size_t source, size_t bytes);
/* Fills in a tutti::Port, whose size is `bytes`. */
ncclResult_t tuttiPortDeviceHandle(tuttiPort_t port, void* handle, size_t bytes);
ncclResult_t tuttiPortDestroy(tuttiPort_t port);

/* ---- Semaphores ---- */

/* Both ranks call it, with the same kind. Each can then signal the other. */
ncclResult_t tuttiSemaphoreCreate(tuttiConnection_t connection, tuttiSemaphoreKind_t kind, tuttiSemaphore_t* semaphore);
/* For tuttiHostToHost and tuttiHostToDevice. */
ncclResult_t tuttiSemaphoreSignal(tuttiSemaphore_t semaphore);
/* For tuttiHostToHost. Consumes one signal, or none if it times out. With no time to wait, it is a poll. */
ncclResult_t tuttiSemaphoreWait(tuttiSemaphore_t semaphore, double seconds);
/* For the other two kinds. Fills in a tutti::DeviceSemaphore, whose size is `bytes`. */
ncclResult_t tuttiSemaphoreDeviceHandle(tuttiSemaphore_t semaphore, void* handle, size_t bytes);
ncclResult_t tuttiSemaphoreDestroy(tuttiSemaphore_t semaphore);

/* ---- Symmetric buffers ---- */

typedef struct {
  void* address; /* NULL if the buffer is not valid. */
  size_t size;
  int handle; /* Its index: the pool's first buffer has 0. */
  ncclWindow_t window;
  size_t offset; /* In `window`, on every rank. */
} tuttiBuffer_t;

/* Whether collectives on a pool's buffers can take the direct protocol. If not, they work like any other buffer. */
ncclResult_t tuttiPoolSupported(ncclComm_t comm, int* supported);
/* Collective, with the same size on every rank. */
ncclResult_t tuttiPoolCreate(ncclComm_t comm, size_t bytes, tuttiPool_t* pool);
/* These two wait for nobody. Ranks that make the same calls get the same offsets. */
ncclResult_t tuttiPoolAllocate(tuttiPool_t pool, size_t bytes, tuttiBuffer_t* buffer);
ncclResult_t tuttiPoolDeallocate(tuttiPool_t pool, int handle);
/* The buffer is not valid if there is none with that handle. */
ncclResult_t tuttiPoolGet(tuttiPool_t pool, int handle, tuttiBuffer_t* buffer);
ncclResult_t tuttiPoolDestroy(tuttiPool_t pool);

/* ---- Segments ---- */

#define TUTTI_NOTIFICATIONS 4096
#define TUTTI_ANY_RANK (-1)

/* Collective. The memory is zeroed, and ranks may ask for different sizes. */
ncclResult_t tuttiSegmentCreate(ncclComm_t comm, size_t bytes, tuttiPlace_t place, tuttiSegment_t* segment);
ncclResult_t tuttiSegmentAddress(tuttiSegment_t segment, void** address);
/* The source may be overwritten on return. The data has landed by the next notification to `peer`, or a flush. */
ncclResult_t tuttiSegmentWrite(tuttiSegment_t segment, size_t offset, int peer, size_t peer_offset, size_t bytes);
/* The data is here on return. */
ncclResult_t tuttiSegmentRead(tuttiSegment_t segment, size_t offset, int peer, size_t peer_offset, size_t bytes);
/* Sets one of the peer's notifications to `value`, which is not zero. It replaces a value that was not yet taken. */
ncclResult_t tuttiSegmentNotify(tuttiSegment_t segment, int peer, int id, uint64_t value);
/* Waits for one of `count` notifications from `first` on, and resets it. It fails if `peer`, who should send it, has
 * gone; with TUTTI_ANY_RANK, if any rank has. */
ncclResult_t tuttiSegmentWait(tuttiSegment_t segment, int peer, int first, int count, double seconds, int* id,
                              uint64_t* value);
/* Waits for nobody, so pass a barrier first if peers may still be using it. */
ncclResult_t tuttiSegmentDestroy(tuttiSegment_t segment);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
