// An NCCL network plugin over loopback sockets, as awkward as the interface allows. It includes nothing of Tutti's.
//
// It says "try again" at random, reads a send's source late, lands receives out of order, and shows data in GPU memory
// only after a flush. A key works only with its own connection. As in aws-ofi-nccl, closing a connection that has
// requests breaks all others that the same thread made. And one connection's error shows once on another. A broken rule
// aborts the process.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "knobs.hpp"

#define EXPORTED extern "C" __attribute__((visibility("default")))
EXPORTED TestPluginKnobs test_plugin_knobs;
TestPluginKnobs test_plugin_knobs;

namespace {

using Result = int;
constexpr Result kSuccess = 0, kSystemError = 2, kRemoteError = 6;
constexpr int kHost = 1, kGpu = 2;
constexpr std::size_t kMostRequests = 32;
TestPluginKnobs& knobs = test_plugin_knobs;

// Parameters that came with a version.
#if VERSION >= 11
#define CONTEXT void*,
#else
#define CONTEXT
#endif
#if VERSION == 10
#define CONFIG const int *config,
#else
#define CONFIG
#endif
#if VERSION >= 10
#define EVENT void*,
#else
#define EVENT
#endif
using Size = std::conditional_t<VERSION >= 9, std::size_t, int>;

void require(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "test plugin: %s\n", rule);
  std::abort();
}

struct Counted {
  Counted() { ++knobs.open_objects; }
  Counted(const Counted&) = delete;
  ~Counted() { --knobs.open_objects; }
};

struct Socket : Counted {
  explicit Socket(int opened) : number(opened) {}
  ~Socket() { close(number); }
  int number;
};

struct Comm;
struct Key : Counted {
  Comm* comm;
  char* data;
  std::size_t size;
  int kind;
};

struct Request {
  Comm* comm;
  char* data;
  std::size_t size;
  int kind;
  std::string wire;  // The length, then the message.
  std::size_t moved = 0;
  bool has_crossed = false;
  bool is_done = false;
};

struct Endpoint {
  std::atomic<bool> is_broken = false;
  std::atomic<bool> has_stray_error = false;
};

std::shared_ptr<Endpoint> endpoint_of_this_thread() {
  thread_local const auto endpoint = std::make_shared<Endpoint>();
  return endpoint;
}

struct Comm : Socket {
  Comm(int opened, bool is_sender) : Socket(opened), sends(is_sender) {
    const int on = 1;
    setsockopt(number, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  bool chance(unsigned one_in) { return random() % one_in == 0; }

  bool sends;
  bool has_failed = false;
  int keys = 0;
  std::list<Request> requests;
  std::vector<std::pair<char*, std::string>> unflushed;
  std::shared_ptr<Endpoint> endpoint = endpoint_of_this_thread();
  std::minstd_rand random{1};
};

bool would_block(Comm& comm, ssize_t result) {
  const bool has_failed = result == 0 || (result < 0 && errno != EAGAIN && errno != EINTR);
  if (has_failed && !std::exchange(comm.has_failed, true)) comm.endpoint->has_stray_error = true;
  return result <= 0;
}

bool write_out(Comm& comm, Request& request) {
  if (request.wire.empty()) {
    if (!comm.chance(2)) return false;
    request.wire.assign(reinterpret_cast<const char*>(&request.size), sizeof request.size);
    request.wire.append(request.data, request.size);
    if (knobs.fault == TestPluginKnobs::Corrupts) request.wire.back() ^= 1;
  }
  const ssize_t sent = send(comm.number, request.wire.data() + request.moved, request.wire.size() - request.moved,
                            MSG_DONTWAIT | MSG_NOSIGNAL);
  if (would_block(comm, sent) || (request.moved += sent) < request.wire.size()) return false;
  knobs.bytes_sent += static_cast<long>(request.size);
  return request.is_done = true;
}

bool read_in(Comm& comm, Request& request) {
  if (request.wire.empty()) request.wire.resize(sizeof request.size);
  while (request.moved < request.wire.size()) {
    const ssize_t got =
        recv(comm.number, request.wire.data() + request.moved, request.wire.size() - request.moved, MSG_DONTWAIT);
    if (would_block(comm, got)) return false;
    if ((request.moved += got) != sizeof request.size) continue;
    const std::size_t room = request.size;
    std::memcpy(&request.size, request.wire.data(), sizeof request.size);
    require(request.size <= room, "a message was longer than its receive");
    request.wire.resize(sizeof request.size + request.size);
  }
  return true;
}

void pump(Comm& comm) {
  bool is_overtaking = false;
  for (Request& request : comm.requests) {
    if (!request.has_crossed && !(request.has_crossed = (comm.sends ? write_out : read_in)(comm, request))) return;
    if (request.is_done) continue;
    if (!comm.chance(3)) {
      is_overtaking = true;
      continue;
    }
    const std::string message = request.wire.substr(sizeof request.size);
    if (request.kind == kGpu)
      comm.unflushed.emplace_back(request.data, message);
    else
      message.copy(request.data, message.size());
    knobs.overtakes += is_overtaking ? 1 : 0;
    request.is_done = true;
  }
}

Result post(void* comm_handle, void* data, std::size_t size, void* key_handle, void** request) {
  Comm& comm = *static_cast<Comm*>(comm_handle);
  const Key& key = *static_cast<Key*>(key_handle);
  char* const start = static_cast<char*>(data);
  require(key.comm == &comm && start >= key.data && start + size <= key.data + key.size, "memory was not registered");
  require(comm.requests.size() < kMostRequests, "too many requests");
  if (knobs.fault == (comm.sends ? TestPluginKnobs::Send : TestPluginKnobs::Receive)) return kSystemError;
  *request = comm.chance(4) ? nullptr : &comm.requests.emplace_back(Request{&comm, start, size, key.kind});
  return kSuccess;
}

using Logger = void (*)(int level, unsigned long flags, const char* file, int line, const char* format, ...);

Result start(Logger log) {
  ++knobs.inits;
  log(3, 0, __FILE__, __LINE__, "the test plugin starts at version %d", VERSION);
  return knobs.fault == TestPluginKnobs::Init ? kSystemError : kSuccess;
}

#if VERSION >= 11
Result init(void** context, std::uint64_t /*hash*/, const int* config, Logger log, void* /*profiler*/) {
  knobs.traffic_class = *config;
  const Result result = start(log);
  if (result == kSuccess) *context = new Counted;
  return result;
}

Result finalize(void* context) {
  delete static_cast<Counted*>(context);
  return kSuccess;
}
#elif VERSION == 10
Result init(Logger log, void* /*profiler*/) { return start(log); }
#else
Result init(Logger log) { return start(log); }
#endif

Result devices(int* count) {
  *count = knobs.fault == TestPluginKnobs::NoDevice ? 0 : 1;
  return kSuccess;
}

struct Properties {
  const char* name = "lo0";
  const char* pciPath = nullptr;
  std::uint64_t guid = 1;
  int ptrSupport = knobs.takes_gpu_memory ? kHost | kGpu : kHost;
  int regIsGlobal = 0;
#if VERSION >= 9
  int forceFlush = 1;
#endif
  int speed = 100'000;
  int port = 1;
  float latency = 0;
  int maxComms = 65536;
  int maxRecvs = 1;
  int netDeviceType = knobs.fault == TestPluginKnobs::DeviceCode ? 1 : 0;
  int netDeviceVersion = 0;
#if VERSION >= 9
  int vProps[VERSION >= 12 ? 9 : 5] = {1};
  std::size_t maxP2pBytes = 1 << 30;
  std::size_t maxCollBytes = 1 << 30;
#endif
#if VERSION >= 11
  int maxMultiRequestSize = 1;
#endif
#if VERSION >= 12
  std::int16_t railId = -1;
  std::int16_t planeId = -1;
#endif
};

Result get_properties(int /*device*/, Properties* properties) {
  *properties = {};
  return kSuccess;
}

struct Handle {
  sockaddr_in address;
  int tries;
};

Result listen_for(CONTEXT int /*device*/, void* handle_bytes, void** listener) {
  Handle handle{{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}, 0};
  auto socket = std::make_unique<Socket>(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  auto* const address = reinterpret_cast<sockaddr*>(&handle.address);
  socklen_t size = sizeof handle.address;
  if (bind(socket->number, address, size) != 0 || listen(socket->number, 1) != 0 ||
      getsockname(socket->number, address, &size) != 0)
    return kSystemError;
  std::memcpy(handle_bytes, &handle, sizeof handle);
  *listener = socket.release();
  return kSuccess;
}

Result connect_to(CONTEXT int /*device*/, CONFIG void* handle_bytes, void** comm, void** /*offload*/) {
#if VERSION == 10
  knobs.traffic_class = *config;
#endif
  Handle& handle = *static_cast<Handle*>(handle_bytes);
  *comm = nullptr;
  if (knobs.fault == TestPluginKnobs::Connect) return kSystemError;
  if (++handle.tries < 3) return kSuccess;
  auto made = std::make_unique<Comm>(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), true);
  if (connect(made->number, reinterpret_cast<sockaddr*>(&handle.address), sizeof handle.address) != 0)
    return kRemoteError;
  *comm = made.release();
  return kSuccess;
}

Result accept_from(void* listener, void** comm, void** /*offload*/) {
  if (knobs.fault == TestPluginKnobs::Accept) return kSystemError;
  const int number = accept4(static_cast<Socket*>(listener)->number, nullptr, nullptr, SOCK_CLOEXEC);
  *comm = number >= 0 ? new Comm(number, false) : nullptr;
  return kSuccess;
}

Result register_memory(void* comm, void* data, std::size_t size, int kind, void** key) {
  require(kind == kHost || knobs.takes_gpu_memory, "GPU memory was not offered");
  ++static_cast<Comm*>(comm)->keys;
  *key = new Key{{}, static_cast<Comm*>(comm), static_cast<char*>(data), size, kind};
  return kSuccess;
}

Result deregister_memory(void* comm, void* key) {
  require(static_cast<Key*>(key)->comm == comm, "a key was given back to another connection");
  --static_cast<Comm*>(comm)->keys;
  delete static_cast<Key*>(key);
  return kSuccess;
}

Result isend(void* comm, void* data, Size size, int /*tag*/, void* key, EVENT void** request) {
  return post(comm, data, size, key, request);
}

Result irecv(void* comm, int count, void** data, const Size* sizes, int* /*tags*/, void** keys, EVENT void** request) {
  require(count == 1, "receives were grouped");
  return post(comm, data[0], sizes[0], keys[0], request);
}

Result iflush(void* comm_handle, int /*count*/, void** /*data*/, int* /*sizes*/, void** /*keys*/, void** request) {
  Comm& comm = *static_cast<Comm*>(comm_handle);
  ++knobs.flushes;
  for (const auto& [data, message] : comm.unflushed) message.copy(data, message.size());
  comm.unflushed.clear();
  *request = comm.chance(2)
                 ? nullptr
                 : &comm.requests.emplace_front(Request{.comm = &comm, .has_crossed = true, .is_done = true});
  return kSuccess;
}

Result test(void* handle, int* done, int* sizes) {
  const Request& request = *static_cast<Request*>(handle);
  Comm& comm = *request.comm;
  pump(comm);
  if (!comm.has_failed && comm.endpoint->has_stray_error.exchange(false)) return kRemoteError;
  if (comm.endpoint->is_broken || (comm.has_failed && !request.has_crossed)) return kRemoteError;
  *done = request.is_done ? 1 : 0;
  if (request.is_done && sizes != nullptr) sizes[0] = static_cast<int>(request.size);
  if (request.is_done) comm.requests.remove_if([&](const Request& one) { return &one == &request; });
  return kSuccess;
}

Result close_comm(void* handle) {
  const std::unique_ptr<Comm> comm(static_cast<Comm*>(handle));
  require(comm->keys == 0, "a connection was closed with memory registered");
  if (!comm->requests.empty()) comm->endpoint->is_broken = true;
  return kSuccess;
}

Result close_listener(void* listener) {
  delete static_cast<Socket*>(listener);
  return kSuccess;
}

}  // namespace

struct Table {
  const char* name = "Test";
  decltype(&::init) init = ::init;
  decltype(&::devices) devices = ::devices;
  decltype(&get_properties) getProperties = get_properties;
  decltype(&listen_for) listen = listen_for;
  decltype(&connect_to) connect = connect_to;
  decltype(&accept_from) accept = accept_from;
  decltype(&register_memory) regMr = register_memory;
  void* regMrDmaBuf = nullptr;
  decltype(&deregister_memory) deregMr = deregister_memory;
  decltype(&::isend) isend = ::isend;
  decltype(&::irecv) irecv = ::irecv;
  decltype(&::iflush) iflush = ::iflush;
  decltype(&::test) test = ::test;
  decltype(&close_comm) closeSend = close_comm;
  decltype(&close_comm) closeRecv = close_comm;
  decltype(&close_listener) closeListen = close_listener;
  void* getDeviceMr = nullptr;
  void* irecvConsumed = nullptr;
#if VERSION >= 9
  void* makeVDevice = nullptr;
#endif
#if VERSION >= 11
  decltype(&::finalize) finalize = ::finalize;
  void* setNetAttr = nullptr;
#endif
};

#define PASTE(name, version) name##version
#define VERSIONED(name, version) PASTE(name, version)
EXPORTED const Table VERSIONED(ncclNetPlugin_v, VERSION){};
