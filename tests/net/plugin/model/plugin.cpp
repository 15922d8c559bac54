// The ranks' side of the model. As over RDMA, the delay counts three times:
//
//   a receive is posted -delay-> the send may start, once the link is free -bytes / rate + delay-> it arrives
//                                                                     the send is complete <-delay-'
//
// No message arrives before its bytes have really been copied.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "fabric.hpp"
#include "letter.hpp"
#include "transport/net/plugin/abi.hpp"

namespace tutti::model {
namespace {

/// An adapter's connections take turns by the packet, so a message of one packet waits for no other connection's.
constexpr std::size_t kPacketBytes = 4096;

Letter ask(Letter question) {
  const UnixAddress address(std::getenv(kSocketVariable));
  const int server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  require(connect(server, address.get(), sizeof address) == 0, "it is no longer running");
  question.send(server);
  const Letter answer = Letter::receive(server);
  close(server);
  return answer;
}

Fabric& fabric() {
  static void* const memory = mmap(nullptr, sizeof(Fabric), PROT_READ | PROT_WRITE, MAP_SHARED, ask({}).descriptor, 0);
  require(memory != MAP_FAILED, "cannot map its shared memory");
  return *static_cast<Fabric*>(memory);
}

template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name));
  const int result = function(arguments...);
  require(result == 0, (std::string(name) + " failed with error " + std::to_string(result)).c_str());
}

/// Registered GPU memory. Host memory has no key.
struct Key {
  explicit Key(void* data) {
    constexpr int kAsDescriptor = 1;
    std::size_t bytes = 0;
    std::uint64_t handle = 0;
    int descriptor = -1;
    call_driver("cuMemGetAddressRange_v2", &start, &bytes, data);
    call_driver("cuMemRetainAllocationHandle", &handle, start);
    call_driver("cuMemExportToShareableHandle", &descriptor, handle, kAsDescriptor, std::uint64_t{0});
    call_driver("cuMemRelease", handle);
    in_engine = ask({descriptor, bytes}).number;
    close(descriptor);
  }

  char* start = nullptr;
  std::uint32_t in_engine = 0;
};

std::uint32_t engine_address(void* data, void* key) {
  const Key* const gpu = static_cast<Key*>(key);
  return gpu != nullptr ? gpu->in_engine + (static_cast<char*>(data) - gpu->start) : kOnHost;
}

std::uint32_t copies_done(int worker) { return std::atomic_ref(fabric().queues.workers[worker].done); }

struct Adapter {
  /// Returns false if the engine has no room.
  bool queue_copy(std::uint32_t from, std::uint32_t to, Arrival& arrival) {
    arrival.worker = rank * kWorkersPerRank + static_cast<int>(copies % kWorkersPerRank);
    arrival.copy = copies / kWorkersPerRank + 1;
    if (arrival.copy > Worker::kDepth + copies_done(arrival.worker)) return false;
    Worker::Copy& copy = fabric().queues.workers[arrival.worker].copies[arrival.copy % Worker::kDepth];
    copy.from = from;
    copy.to = to;
    copy.bytes = arrival.bytes;
    std::atomic_ref(copy.number).store(arrival.copy, std::memory_order_release);
    ++copies;
    return true;
  }

  /// Returns when the last byte leaves.
  Clock::time_point transmit(std::size_t bytes, Clock::time_point now) {
    const auto length = std::chrono::ceil<Clock::duration>(
        std::chrono::duration<double, std::nano>(static_cast<double>(bytes) / fabric().bytes_a_nanosecond));
    busy_until = std::max(busy_until, now) + length;
    return bytes <= kPacketBytes ? now + length : busy_until;
  }

  int rank = fabric().ranks++;
  std::uint32_t copies = 0;
  Clock::time_point busy_until;
};

struct End;
struct Request {
  End* end = nullptr;  ///< Null while it is free.
  std::uint64_t number;
  void* destination;  ///< Null for a send.
  Arrival arrival;
  bool is_late;
};

/// Of a connection.
struct End {
  Request& next_request() { return requests[(messages + 1) % Connection::kSlots]; }
  Connection::Slot& slot(std::uint64_t number) { return connection.slots[number % Connection::kSlots]; }
  std::byte* host_message(std::uint64_t number) { return connection.host_messages[number % Connection::kSlots]; }

  Adapter& adapter;
  Connection& connection;
  std::uint64_t messages = 0;
  Clock::time_point last_arrival;
  std::array<Request, Connection::kSlots> requests;
};

ncclResult_t send(void* comm, void* data, std::size_t bytes, int /*tag*/, void* key, void* /*event*/, void** request) {
  End& end = *static_cast<End*>(comm);
  const std::uint64_t number = end.messages + 1;
  Connection::Slot& slot = end.slot(number);
  const Clock::time_point now = Clock::now();
  *request = nullptr;
  if (end.next_request().end != nullptr || slot.posted != number || now < slot.known_to_sender) return ncclSuccess;

  require(bytes <= slot.room, "a message was longer than its receive");
  require((key == nullptr) == (slot.target == kOnHost), "it cannot move data between host and GPU memory");
  Arrival arrival{.bytes = bytes};
  if (key == nullptr)
    std::memcpy(end.host_message(number), data, bytes);
  else if (!end.adapter.queue_copy(engine_address(data, key), slot.target, arrival))
    return ncclSuccess;
  arrival.time = end.last_arrival = std::max(end.last_arrival, end.adapter.transmit(bytes, now) + fabric().delay);
  slot.arrival = arrival;
  slot.sent.store(number, std::memory_order_release);
  *request = &(end.next_request() = {&end, number, nullptr, arrival});
  ++end.messages;
  return ncclSuccess;
}

ncclResult_t receive(void* comm, int /*count*/, void** data, std::size_t* sizes, int* /*tags*/, void** keys,
                     void** /*events*/, void** request) {
  End& end = *static_cast<End*>(comm);
  *request = nullptr;
  if (end.next_request().end != nullptr) return ncclSuccess;
  require(keys[0] != nullptr || sizes[0] <= Connection::kLargestHostMessage, "a receive in host memory is too long");
  const std::uint64_t number = end.messages + 1;
  Connection::Slot& slot = end.slot(number);
  slot.target = engine_address(data[0], keys[0]);
  slot.room = sizes[0];
  slot.known_to_sender = Clock::now() + fabric().delay;
  slot.posted.store(number, std::memory_order_release);
  *request = &(end.next_request() = {&end, number, data[0]});
  ++end.messages;
  return ncclSuccess;
}

bool is_copied(const Arrival& arrival) { return arrival.copy == 0 || copies_done(arrival.worker) >= arrival.copy; }

bool finish_send(const Request& request) {
  return Clock::now() >= request.arrival.time + fabric().delay && is_copied(request.arrival);
}

bool finish_receive(Request& request) {
  End& end = *request.end;
  if (end.slot(request.number).sent != request.number) return false;
  const Arrival& arrival = request.arrival = end.slot(request.number).arrival;
  const Clock::time_point now = Clock::now();
  if (now < arrival.time) return false;
  if (!is_copied(arrival)) {
    request.is_late = true;
    return false;
  }
  const bool on_host = arrival.copy == 0;
  if (on_host) std::memcpy(request.destination, end.host_message(request.number), arrival.bytes);
  Totals& totals = fabric().totals[end.adapter.rank];
  ++(on_host ? totals.host_messages : totals.gpu_messages);
  (on_host ? totals.host_bytes : totals.gpu_bytes) += static_cast<long>(arrival.bytes);
  if (request.is_late) {
    ++totals.late_copies;
    totals.lateness += now - arrival.time;
  }
  return true;
}

ncclResult_t test(void* handle, int* done, int* sizes) {
  Request& request = *static_cast<Request*>(handle);
  *done = (request.destination != nullptr ? finish_receive(request) : finish_send(request)) ? 1 : 0;
  if (*done == 0) return ncclSuccess;
  if (sizes != nullptr) sizes[0] = static_cast<int>(request.arrival.bytes);
  request.end = nullptr;
  return ncclSuccess;
}

ncclResult_t init(void** context, std::uint64_t /*hash*/, net_abi::Config*, PluginLogger, net_abi::ProfilerCallback) {
  auto* const adapter = new Adapter;
  require(adapter->rank < kMostRanks, "it has room for one communicator of 4 ranks");
  *context = adapter;
  return ncclSuccess;
}

ncclResult_t devices(int* count) {
  *count = 1;
  return ncclSuccess;
}

ncclResult_t properties(int /*device*/, net_abi::Properties* properties) {
  properties->name = "model0";
  properties->memory_kinds = net_abi::kHostMemory | net_abi::kGpuMemory;
  properties->megabits = static_cast<int>(fabric().bytes_a_nanosecond * 8000);
  return ncclSuccess;
}

ncclResult_t connect_to(void* context, int /*device*/, void* handle, void** comm, void** /*offload*/) {
  int index = 0;
  std::memcpy(&index, handle, sizeof index);
  *comm = new End{*static_cast<Adapter*>(context), fabric().connections[index]};
  return ncclSuccess;
}

/// A listener is already the receiving end.
ncclResult_t listen_for(void* context, int device, void* handle, void** listener) {
  const int index = fabric().connections_made++;
  require(index < Fabric::kMostConnections, "the ranks made too many connections");
  std::memcpy(handle, &index, sizeof index);
  return connect_to(context, device, handle, listener, nullptr);
}

ncclResult_t accept_from(void* listener, void** comm, void** /*offload*/) {
  *comm = new End(*static_cast<End*>(listener));
  return ncclSuccess;
}

ncclResult_t register_memory(void* /*comm*/, void* data, std::size_t /*size*/, int kind, void** key) {
  *key = kind == net_abi::kGpuMemory ? new Key(data) : nullptr;
  return ncclSuccess;
}

template <class Object>
ncclResult_t destroy(void* object) {
  delete static_cast<Object*>(object);
  return ncclSuccess;
}

ncclResult_t deregister_memory(void* /*comm*/, void* key) { return destroy<Key>(key); }

ncclResult_t flush(void* /*comm*/, int /*count*/, void** /*data*/, int* /*sizes*/, void** /*keys*/, void** request) {
  *request = nullptr;
  return ncclSuccess;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) const net_abi::Table ncclNetPlugin_v12{
    .name = "Model",
    .init = init,
    .devices = devices,
    .properties = properties,
    .listen = listen_for,
    .connect = connect_to,
    .accept = accept_from,
    .register_memory = register_memory,
    .deregister_memory = deregister_memory,
    .send = send,
    .receive = receive,
    .flush = flush,
    .test = test,
    .close_sender = destroy<End>,
    .close_receiver = destroy<End>,
    .close_listener = destroy<End>,
    .finalize = destroy<Adapter>,
};

}  // namespace tutti::model
