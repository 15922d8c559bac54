// All the ways in which one rank reaches one peer's registered memory: by mapping, by the network or by staging.
#pragma once
#include <tutti/port.hpp>
#include <tutti/semaphore.hpp>

#include "rma/signal_pad.hpp"

namespace tutti {

/// Safe to use from any thread.
class PeerConnection {
 public:
  PeerConnection(RmaContext& rma, const SignalPads& own, const SignalPads::Infos& theirs);

  RmaContext& rma() const { return rma_; }
  int peer() const { return peer_; }
  SignalCounts their_signals() const { return their_signals_; }

  /// Both ranks call it. Returns the peer's message. `subject` says what the caller is doing, and must agree.
  Bytes exchange(std::string_view subject, const Bytes& message);

  // For the host. Each takes effect after those before it, and checks its ranges.
  void write(const PeerRegion& target, std::size_t target_offset, const Region& source, std::size_t source_offset,
             std::size_t bytes);
  void read(const Region& target, std::size_t target_offset, const PeerRegion& source, std::size_t source_offset,
            std::size_t bytes);
  /// Sets a word of the peer's host memory.
  void store(const PeerRegion& target, std::size_t offset, std::uint64_t value);
  /// Sets the inbound count on a slot of the peer's host pad.
  void signal(int slot, std::uint64_t value);
  /// Waits until all of those have landed, as SHMEM's quiet does.
  void quiet();

  // For kernels.
  /// It has no inbox.
  Port port(const RegionInfo& outbox, const PeerRegion& target);
  /// Adds the sending half to `semaphore`, which this rank keeps on `slot`.
  DeviceSemaphore signalling(DeviceSemaphore semaphore, int slot, int their_slot);

 private:
  /// It exists only if the network reaches both regions.
  ProxyChannel over_network(const ProxyQueue& queue, const RegionInfo& source, const RegionInfo& target);
  /// Returns false if the request must go another way.
  bool try_network(const RegionInfo& source, const PeerRegion& target, const Request& request);
  void copy(std::byte* to, const std::byte* from, std::size_t bytes, bool on_host) const;

  RmaContext& rma_;
  const AbortHandle watch_;
  const SignalPads& own_;
  const int peer_;
  const SignalCounts their_signals_;
  const PeerRegion host_pad_;
  const PeerRegion device_pad_;

  std::atomic<std::uint64_t> requests_ = 0;  // That the host has given to the network.
  std::mutex quiet_mutex_;
  std::uint64_t landed_ = 0;
};

/// Whether kernels of `peer` signal on this rank's device pad, where polling is cheaper.
inline bool signals_on_device(const RmaContext& rma, int peer) {
  return (rma.is_neighbour(peer) && rma.shares_device_memory()) || rma.is_domain_peer(peer);
}

/// Memory that two ranks have handed to each other.
class HostPort {
 public:
  /// Both ranks call it.
  HostPort(PeerConnection& connection, std::shared_ptr<Region> outbox, std::shared_ptr<Region> inbox);

  void put(std::size_t target, std::size_t source, std::size_t bytes) {
    connection_.write(remote_, target, *outbox_, source, bytes);
  }
  const Port& device_handle() const { return handle_; }

 private:
  PeerConnection& connection_;
  std::shared_ptr<Region> outbox_;
  std::shared_ptr<Region> inbox_;
  PeerRegion remote_;
  Port handle_;
};

}  // namespace tutti
