// Reaches memory that can be neither mapped nor registered with the network, such as a GPU's on another host without
// GPUDirect. Data is staged through both hosts, so the target makes no call. It travels on the control plane, except
// for large writes where there is a BulkPath.
#pragma once
#include <condition_variable>
#include <thread>
#include <tutti/relay.hpp>

#include "base/clock.hpp"
#include "protocols/resources/resources.hpp"
#include "rma/staged_server.hpp"
#include "transport/net/request_ring.hpp"

namespace tutti {

/// Safe to use from any thread. Each call has taken effect at the peer when it returns.
class StagedRmaClient {
 public:
  StagedRmaClient(Resources& resources, Launcher& launcher, Fault& fault);
  ~StagedRmaClient() { stop(); }

  StagedRmaServer& server() { return server_; }

  struct RemoteAddress {
    int peer;
    std::uint64_t region;
    std::uint64_t offset;
  };

  struct BulkWrite {
    enum class State : std::uint8_t { Moving, Landed, Refused };

    RemoteAddress target;
    const std::byte* source;
    std::size_t bytes;
    std::atomic<State> state = State::Moving;  ///< Refused if the peer has let go of the memory.
  };

  /// A faster way to write, whose far end is a thread that naps.
  class BulkPath {
   public:
    virtual ~BulkPath() = default;
    /// Sets the write's state from any thread, unless a fault comes first.
    virtual void start(std::shared_ptr<BulkWrite> write) = 0;
    /// Once it returns, no write's source is read any more.
    virtual void cancel() = 0;
    /// Ends this rank's nap. It must not block.
    virtual void wake() = 0;
  };
  /// Every rank must have one before any writes. It must last until stop().
  void use(BulkPath& path) { bulk_path_ = &path; }
  /// Serves no more requests, from peers or kernels.
  void stop();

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
  void write_in_bulk(BulkPath& path, RemoteAddress target, const std::byte* source, std::size_t bytes);
  void await(BulkPath& path, const BulkWrite& write);
  void serve_kernels();

  Control& control_;
  Device& device_;
  Launcher& launcher_;
  std::uint64_t* backlog_word_;
  Fault& fault_;
  BounceBuffer bounce_buffer_;
  StagedRmaServer server_;
  std::atomic<BulkPath*> bulk_path_ = nullptr;
  std::vector<std::atomic<Clock::time_point>> last_landings_;  // Of bulk writes, by peer.
  std::atomic<bool> has_written_in_bulk_ = false;
  std::atomic<bool> stopping_ = false;  // Set with the lock held.

  std::mutex mutex_;  // Guards all that follows.
  std::condition_variable wakeup_;
  std::optional<RequestRing> requests_;
  std::vector<RemoteAddress> routes_;
  bool woken_ = false;
  bool counts_backlog_ = false;  // Counting slows every launch, so it starts only when it is needed.
  std::thread thread_;
};

}  // namespace tutti
