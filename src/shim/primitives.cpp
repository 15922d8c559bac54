// Entry points of tutti/primitives.h. Its init is with the others, in life_cycle.cpp.
#include <tutti/primitives.h>

#include "comm/handles.hpp"
#include "rma/pool.hpp"
#include "rma/print.hpp"
#include "rma/segment.hpp"
#include "rma/semaphore.hpp"
#include "shim/arguments.hpp"
#include "shim/entry.hpp"
#include "shim/objects.hpp"
#include "transport/bootstrap/together.hpp"

using namespace tutti;

namespace {

constexpr Objects<tuttiConnection_t, PeerConnection> kConnections("connection");
constexpr Objects<tuttiMemory_t, Region> kMemories("memory");
constexpr Objects<tuttiPort_t, HostPort> kPorts("port");
constexpr Objects<tuttiSemaphore_t, HostSemaphore> kSemaphores("semaphore");
constexpr Objects<tuttiPool_t, Pool> kPools("pool");
constexpr Objects<tuttiSegment_t, Segment> kSegments("segment");

/// Runs the steps of an entry point that all ranks call together.
void collectively(ncclComm_t comm, std::string_view name,
                  const std::function<void(const std::shared_ptr<Engine>&)>& steps) {
  const auto communicator = look_up_idle(comm);
  communicator->collectively(name, [&] { steps(communicator->engine()); });
}

Place checked_place(const tuttiPlace_t& place) {
  return checked(place, 2, "place") == tuttiPlaceHost ? Place::Host : Place::Device;
}

template <class Handle>
Handle& cleared(Handle* slot, const char* argument) {
  return required(slot, argument) = nullptr;
}

template <class DeviceHandle>
void copy_out(const DeviceHandle& ours, void* theirs, std::size_t bytes) {
  if (bytes != sizeof ours)
    fail(ncclInvalidArgument, "bytes is {}, but the device handle has {}. Build with this library's headers", bytes,
         sizeof ours);
  std::memcpy(&required(static_cast<char*>(theirs), "handle"), &ours, bytes);
}

void flush(Engine& engine) {
  engine.drain();
  engine.fault().check();
  if (Primitives* const primitives = engine.primitives_in_use()) primitives->quiet();
}

}  // namespace

ncclResult_t tuttiCommBackend(ncclComm_t comm, tuttiBackend_t* backend) {
  return guarded([&] {
    const bool is_cuda = engine_of(comm)->device().info().backend == Backend::Cuda;
    required(backend, "backend") = is_cuda ? tuttiBackendCuda : tuttiBackendHost;
  });
}

ncclResult_t tuttiCommFlush(ncclComm_t comm) {
  return guarded([&] { flush(*engine_of(comm)); });
}

ncclResult_t tuttiCommBarrier(ncclComm_t comm) {
  return guarded([&] {
    collectively(comm, "tuttiCommBarrier", [](const auto& engine) {
      together(engine->control(), [&] { flush(*engine); });
      engine->control().all_gather({}, engine->fault());
    });
  });
}

ncclResult_t tuttiCommPrint(ncclComm_t comm, const char* message, size_t length) {
  return guarded([&] { print_as_rank(look_up_ready(comm)->rank(), {&required(message, "message"), length}); });
}

ncclResult_t tuttiConnectionCreate(ncclComm_t comm, int peer, tuttiConnection_t* connection) {
  return guarded([&] {
    cleared(connection, "connection");
    const auto engine = engine_of(comm);
    *connection = kConnections.add({engine, {engine, &engine->primitives().connection(peer)}});
  });
}

ncclResult_t tuttiConnectionTransport(tuttiConnection_t connection, tuttiTransport_t* transport) {
  return guarded([&] {
    const auto held = kConnections[connection];
    tuttiTransport_t& answer = required(transport, "transport") = tuttiTransportMemory;
    if (held->rma().is_neighbour(held->peer())) return;
    answer = held->rma().network()->factory().api_value;
  });
}

ncclResult_t tuttiConnectionDestroy(tuttiConnection_t connection) {
  return guarded([&] { kConnections.destroy(connection); });
}

ncclResult_t tuttiMemoryAllocate(ncclComm_t comm, size_t bytes, tuttiPlace_t place, tuttiMemory_t* memory) {
  return guarded([&] {
    cleared(memory, "memory");
    const auto engine = engine_of(comm);
    *memory =
        kMemories.add({engine, std::make_shared<RmaRegion>(engine->primitives().rma(), bytes, checked_place(place))});
  });
}

ncclResult_t tuttiMemoryRegister(ncclComm_t comm, void* address, size_t bytes, tuttiMemory_t* memory) {
  return guarded([&] {
    cleared(memory, "memory");
    required(static_cast<char*>(address), "address");
    const auto engine = engine_of(comm);
    *memory = kMemories.add({engine, std::make_shared<RmaRegion>(engine->primitives().rma(), address, bytes)});
  });
}

ncclResult_t tuttiMemoryAddress(tuttiMemory_t memory, void** address) {
  return guarded([&] { required(address, "address") = kMemories[memory]->data(); });
}

ncclResult_t tuttiMemoryDestroy(tuttiMemory_t memory) {
  return guarded([&] { kMemories.destroy(memory); });
}

ncclResult_t tuttiPortCreate(tuttiConnection_t connection, tuttiMemory_t outbox, tuttiMemory_t inbox,
                             tuttiPort_t* port) {
  return guarded([&] {
    cleared(port, "port");
    const auto link = kConnections[connection];
    const auto from = kMemories[outbox], to = kMemories[inbox];
    if (from.engine != link.engine || to.engine != link.engine)
      fail(ncclInvalidArgument, "outbox and inbox must be registered with the connection's communicator");
    *port = kPorts.add({link.engine, std::make_shared<HostPort>(*link.object, from.object, to.object)});
  });
}

ncclResult_t tuttiPortPut(tuttiPort_t port, size_t target, size_t source, size_t bytes) {
  return guarded([&] { kPorts[port]->put(target, source, bytes); });
}

ncclResult_t tuttiPortDeviceHandle(tuttiPort_t port, void* handle, size_t bytes) {
  return guarded([&] { copy_out(kPorts[port]->device_handle(), handle, bytes); });
}

ncclResult_t tuttiPortDestroy(tuttiPort_t port) {
  return guarded([&] { kPorts.destroy(port); });
}

ncclResult_t tuttiSemaphoreCreate(tuttiConnection_t connection, tuttiSemaphoreKind_t kind,
                                  tuttiSemaphore_t* semaphore) {
  return guarded([&] {
    cleared(semaphore, "semaphore");
    checked(kind, 3, "kind");
    const auto link = kConnections[connection];
    *semaphore =
        kSemaphores.add({link.engine, std::make_shared<HostSemaphore>(link.engine->primitives(), *link.object, kind)});
  });
}

ncclResult_t tuttiSemaphoreSignal(tuttiSemaphore_t semaphore) {
  return guarded([&] { kSemaphores[semaphore]->signal(); });
}

ncclResult_t tuttiSemaphoreWait(tuttiSemaphore_t semaphore, double seconds) {
  return guarded([&] { return kSemaphores[semaphore]->wait(seconds) ? ncclSuccess : ncclTimeout; });
}

ncclResult_t tuttiSemaphoreDeviceHandle(tuttiSemaphore_t semaphore, void* handle, size_t bytes) {
  return guarded([&] { copy_out(kSemaphores[semaphore]->device_handle(), handle, bytes); });
}

ncclResult_t tuttiSemaphoreDestroy(tuttiSemaphore_t semaphore) {
  return guarded([&] { kSemaphores.destroy(semaphore); });
}

ncclResult_t tuttiPoolSupported(ncclComm_t comm, int* supported) {
  return guarded([&] { required(supported, "supported") = engine_of(comm)->windows().allow_direct() ? 1 : 0; });
}

ncclResult_t tuttiPoolCreate(ncclComm_t comm, size_t bytes, tuttiPool_t* pool) {
  return guarded([&] {
    cleared(pool, "pool");
    collectively(comm, "tuttiPoolCreate", [&](const auto& engine) {
      *pool = kPools.add({engine, std::make_shared<Pool>(engine->resources(), engine->windows(), *engine->launcher(),
                                                         bytes, engine->fault())});
    });
  });
}

ncclResult_t tuttiPoolAllocate(tuttiPool_t pool, size_t bytes, tuttiBuffer_t* buffer) {
  return guarded([&] {
    required(buffer, "buffer") = {};
    *buffer = kPools[pool]->allocate(bytes);
  });
}

ncclResult_t tuttiPoolDeallocate(tuttiPool_t pool, int handle) {
  return guarded([&] { kPools[pool]->deallocate(handle); });
}

ncclResult_t tuttiPoolGet(tuttiPool_t pool, int handle, tuttiBuffer_t* buffer) {
  return guarded([&] { required(buffer, "buffer") = kPools[pool]->get(handle); });
}

ncclResult_t tuttiPoolDestroy(tuttiPool_t pool) {
  return guarded([&] { kPools.destroy(pool); });
}

ncclResult_t tuttiSegmentCreate(ncclComm_t comm, size_t bytes, tuttiPlace_t place, tuttiSegment_t* segment) {
  return guarded([&] {
    cleared(segment, "segment");
    collectively(comm, "tuttiSegmentCreate", [&](const auto& engine) {
      const auto make = [&] { return std::make_shared<Segment>(engine->primitives(), bytes, checked_place(place)); };
      *segment = kSegments.add({engine, together(engine->control(), make)});
    });
  });
}

ncclResult_t tuttiSegmentAddress(tuttiSegment_t segment, void** address) {
  return guarded([&] { required(address, "address") = kSegments[segment]->data(); });
}

ncclResult_t tuttiSegmentWrite(tuttiSegment_t segment, size_t offset, int peer, size_t peer_offset, size_t bytes) {
  return guarded([&] { kSegments[segment]->write(offset, peer, peer_offset, bytes); });
}

ncclResult_t tuttiSegmentRead(tuttiSegment_t segment, size_t offset, int peer, size_t peer_offset, size_t bytes) {
  return guarded([&] { kSegments[segment]->read(offset, peer, peer_offset, bytes); });
}

ncclResult_t tuttiSegmentNotify(tuttiSegment_t segment, int peer, int id, uint64_t value) {
  return guarded([&] { kSegments[segment]->notify(peer, id, value); });
}

ncclResult_t tuttiSegmentWait(tuttiSegment_t segment, int peer, int first, int count, double seconds, int* id,
                              uint64_t* value) {
  return guarded([&] {
    required(id, "id");
    required(value, "value");
    const auto taken = kSegments[segment]->wait(peer, first, count, seconds);
    if (!taken) return ncclTimeout;
    *id = taken->id;
    *value = taken->value;
    return ncclSuccess;
  });
}

ncclResult_t tuttiSegmentDestroy(tuttiSegment_t segment) {
  return guarded([&] { kSegments.destroy(segment); });
}
