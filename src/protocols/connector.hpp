// One rank's two-way link to one peer, whether that peer's memory is mapped here or lies across the network.
// The public Channel does the same for users' kernels, but its layout is frozen.
#pragma once
#include <tutti/proxy_queue.hpp>

namespace tutti {

/// Write to the outbox, sync the team, and have one thread post. The peer waits for the semaphore, syncs its team, and
/// reads its inbox at the same offset.
///
/// No byte of the outbox may be written again before the peer has shown that it has read it, as if it were the peer's
/// inbox. Across the network, a replay reads it again.
///
/// A semaphore is a rising 64-bit counter with one writer, set by a store because PCIe has no system-wide atomics.
struct Connector {
  std::byte* outbox;                ///< The peer's inbox itself, or local memory from which the proxy sends.
  const std::byte* inbox;           ///< The peer writes it.
  std::uint64_t* signals;           ///< The peer's semaphores. Null if the peer is across the network.
  const std::uint64_t* semaphores;  ///< The peer writes them.
  int peer;

  RouteId route;                ///< This and the rest matter only across the network.
  std::uint64_t outbox_offset;  ///< In the route's local memory.
  std::uint64_t inbox_offset;   ///< In the route's remote memory.
  std::uint64_t signal_offset;  ///< In the route's remote signal memory.

  /// Some bytes of the outbox, and the semaphore that announces them.
  struct Put {
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
    int semaphore = 0;
    std::uint64_t value = 0;
  };

  TUTTI_HD bool is_remote() const { return signals == nullptr; }

  /// For a peer whose memory is mapped. The release pairs with the acquire in reached().
  TUTTI_HD void signal(int semaphore, std::uint64_t value) const { store_release(signals + semaphore, value); }

  /// For any peer. Returns the ticket to flush before the kernel ends, or zero if there is nothing to flush.
  TUTTI_HD ProxyQueue::Ticket post(const Put& put, const ProxyQueue& proxy, const AbortHandle& watch) const {
    if (!is_remote()) {
      signal(put.semaphore, put.value);
      return 0;
    }
    const Request request{route,
                          outbox_offset + put.offset,
                          inbox_offset + put.offset,
                          put.bytes,
                          signal_offset + put.semaphore * sizeof(std::uint64_t),
                          put.value};
    return proxy.push(request, watch, peer);
  }

  TUTTI_HD bool reached(int semaphore, std::uint64_t value) const {
    return load_acquire(semaphores + semaphore) >= value;
  }

  /// Returns false if the communicator stopped first.
  TUTTI_HD bool wait(int semaphore, std::uint64_t value, const AbortHandle& watch) const {
    for (SpinWait spin; !reached(semaphore, value);)
      if (!spin.keep_waiting(watch, peer)) return false;
    return true;
  }
};

}  // namespace tutti
