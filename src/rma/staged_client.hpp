// Reaches memory that can be neither mapped nor registered with the network, such as a GPU's on another host without
// GPUDirect. Data is staged through both hosts and travels on the control plane, so the target makes no call.
#pragma once
#include <condition_variable>
#include <thread>
#include <tutti/relay.hpp>

#include "protocols/resources/resources.hpp"
#include "rma/staged_server.hpp"
#include "transport/net/request_ring.hpp"

namespace tutti {

/// Safe to use from any thread. Each call has taken effect at the peer when it returns.
class StagedRmaClient {
 public:
  StagedRmaClient(Resources& resources, Launcher& launcher, Fault& fault);
  ~StagedRmaClient();

  StagedRmaServer& server() { return server_; }

  struct RemoteAddress {
    int peer;
    std::uint64_t region;
    std::uint64_t offset;
  };
  void write(RemoteAddress target, const std::byte* source, std::size_t bytes);
  void read(std::byte* target, RemoteAddress source, std::size_t bytes);
  /// A word of host memory, with release and acquire.
  void store(RemoteAddress target, std::uint64_t value);
  std::uint64_t load(RemoteAddress source);

  /// Messages to one peer keep their order in its server's queue.
  void send_message(int peer, const Bytes& message);

  /// Allocates what proxy_channel() needs, at a moment when that cannot wait for a running kernel.
  void prepare_for_kernels();
  /// Lets kernels ask for writes to a peer's region. A request's source is an address. The first call starts a thread.
  ProxyChannel proxy_channel(int peer, std::uint64_t region);
  /// Call before the launcher begins a kernel that will use a channel, from the thread that launches. It ends the
  /// serving thread's nap, and from then on keeps the naps short whenever the launcher has a backlog.
  void wake();

 private:
  using Opcode = StagedRmaHeader::Opcode;

  Bytes call(Opcode opcode, RemoteAddress address, std::size_t bytes, const Bytes& payload = {});
  void serve_kernels();

  Control& control_;
  Device& device_;
  Launcher& launcher_;
  std::uint64_t* backlog_word_;
  Fault& fault_;
  BounceBuffer bounce_buffer_;
  StagedRmaServer server_;

  std::mutex mutex_;  // Guards all that follows.
  std::condition_variable wakeup_;
  std::optional<RequestRing> requests_;
  std::vector<RemoteAddress> routes_;
  bool woken_ = false;
  bool counts_backlog_ = false;  // Counting slows every launch, so it starts only when it is needed.
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace tutti
