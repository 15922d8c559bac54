// The memory through which a rank talks to other hosts: boxes for the levels above the host, mailboxes, and the
// rings that are in use.
#pragma once
#include <atomic>
#include <deque>

#include "protocols/connector.hpp"
#include "protocols/resources/memory_plan.hpp"
#include "transport/memory/shared_region.hpp"

namespace tutti {

class RemoteMemory {
 public:
  /// One rank's end of a connector, as the network names it. Trivially copyable.
  struct End {
    RegionId region;
    std::size_t inbox;
    std::size_t semaphores;  ///< In the rank's region for those.
  };
  struct OwnEnd {
    End named;
    std::size_t outbox;
    std::byte* memory;  ///< The region's.
  };

  /// Collective.
  RemoteMemory(Control& control, Device& device, const Settings& settings, const MemoryPlan& plan, Fault& fault);

  Network& network() { return network_; }
  std::size_t gpu_bytes() const { return payload_.gpu_bytes() + gpu_slab_bytes_; }

  // All ranks lay these out alike.
  BoxOffsets level_offsets(int level, int other) const;
  BoxOffsets mailbox_offsets(int level, int other) const;

  /// `here` is where this rank hears from `peer`, and `there` where the peer hears from this rank.
  Connector connector(int peer, BoxOffsets here, BoxOffsets there);
  Connector connector(int peer, const OwnEnd& here, const End& there);

  /// Allocates the boxes of a ring, without waiting for any kernel. One thread at a time may call it.
  OwnEnd add_ring(RingSet set, int ring);
  std::size_t ring_semaphores(RingSet set, int ring) const;

 private:
  /// Holds rings of one set.
  struct Slab {
    std::unique_ptr<Memory> memory;
    RegionId region;
    std::size_t used = 0;
  };

  Slab& add_slab(std::size_t bytes);

  Device& device_;
  const MemoryPlan& plan_;
  std::size_t inbox_bytes_;
  SharedRegion payload_;  // The inboxes, then an outbox for each.
  SharedRegion signals_;
  std::deque<Slab> slabs_;
  std::array<Slab*, kRingSets> newest_slabs_{};
  std::atomic<std::size_t> gpu_slab_bytes_ = 0;
  Network network_;  // After the memory, so that the proxy lets go of it first.
};

}  // namespace tutti
