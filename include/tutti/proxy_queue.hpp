// How a kernel reaches the network: it pushes requests into a queue in host memory, and the proxy thread drains it.
#pragma once
#include <tutti/watch.hpp>

namespace tutti {

/// Names a peer with the memory that puts read and write, and the memory that signals set. The host makes routes.
using RouteId = std::uint32_t;

/// A put, then a signal that never overtakes it or the route's earlier puts. Either part may be left out.
struct Request {
  static constexpr std::uint64_t kNoSignal = ~std::uint64_t{0};

  RouteId route = 0;
  std::uint64_t source = 0;          ///< Offset in the route's local memory.
  std::uint64_t target = 0;          ///< Offset in the route's remote memory.
  std::uint64_t bytes = 0;           ///< Zero for no put.
  std::uint64_t signal = kNoSignal;  ///< Offset of a 64-bit semaphore in the route's remote signal memory.
  std::uint64_t value = 0;           ///< What the signal stores there.
};

/// Trivially copyable device handle. Any number of threads may use it at once.
struct ProxyQueue {
  using Ticket = std::uint64_t;  ///< Counts from one. Zero stands for no request.
  static constexpr std::uint64_t kSlots = 1024;

  struct alignas(64) Slot {
    Request request;  ///< The pusher writes it.
    Ticket ready;     ///< The pusher sets it last, and the proxy polls it.
    Ticket done;      ///< The proxy sets it. Routes finish in no common order, so each slot has its own.
  };

  /// In host memory.
  struct Ring {
    Slot slots[kSlots];
    Ticket retired;  ///< The proxy sets it: every ticket up to this one is done, so its slot is free.
  };

  /// In the rank's device memory, and written by pushers only.
  struct Counters {
    Ticket issued;
    Ticket retired;  ///< An old value of Ring::retired, which saves all but one push in kSlots a read across PCIe.
  };

  Ring* ring;
  Counters* counters;

  /// Releases what the team wrote before its last sync() to the proxy. Returns zero if the wait for room was stopped.
  TUTTI_HD Ticket push(const Request& request, const AbortHandle& watch, int /*peer*/) const {
    const Ticket ticket = fetch_add_local(&counters->issued, 1) + 1;
    if (ticket > load_acquire(&counters->retired) + kSlots && !wait_for_room(*this, ticket, watch)) return 0;
    Slot& slot = ring->slots[ticket % kSlots];
    slot.request = request;
    store_release(&slot.ready, ticket);  // The only fence. It pairs with the proxy's acquire, and covers the payload.
    return ticket;
  }

  /// Waits until the request and its route's earlier ones will arrive even if this process exits at once, and their
  /// source may be overwritten. Returns false if the wait was stopped.
  TUTTI_HD bool flush(Ticket ticket, const AbortHandle& watch, int peer) const {
    if (ticket == 0) return true;
    SpinWait spin;
    // A later ticket takes the slot only once this one is done. Pairs with the proxy's release.
    while (load_acquire(&ring->slots[ticket % kSlots].done) < ticket)
      if (!spin.keep_waiting(watch, peer)) return false;
    return true;
  }

 private:
  // Names no rank to the watchdog: the request in the way may be for any peer.
  static TUTTI_HD_COLD bool wait_for_room(ProxyQueue queue, Ticket ticket, AbortHandle watch) {
    SpinWait spin;
    Ticket retired = 0;
    while (ticket > (retired = load_acquire(&queue.ring->retired)) + kSlots)
      if (spin.should_check_abort() && watch.stopped()) return false;
    store_release(&queue.counters->retired, retired);  // Hands the proxy's release on to the other pushers.
    return true;
  }
};

}  // namespace tutti
