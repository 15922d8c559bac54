// The memory through which a rank talks to other hosts: boxes for the levels above the host, mailboxes, and the
// rings that are in use. Peers in its NVLink domain map that memory, and the rest write it over the network.
#pragma once
#include <atomic>
#include <deque>
#include <map>

#include "protocols/connector.hpp"
#include "protocols/resources/memory_plan.hpp"
#include "transport/memory/domain_memory.hpp"

namespace tutti {

class RemoteMemory {
 public:
  /// One rank's end of a connector, as its peer names it. Trivially copyable.
  struct End {
    RegionId region;
    std::size_t inbox;
    std::size_t semaphores;  ///< In the rank's region for those.
    FabricHandle slab{};     ///< In place of `region`, for a ring within a domain.
    std::size_t slab_bytes = 0;
  };
  struct OwnEnd {
    End named;
    std::size_t outbox;
    std::byte* memory;  ///< The region's.
  };

  /// Collective. NVLink is tried only if every host has peer access among its own GPUs.
  RemoteMemory(Control& control, Device& device, const Settings& settings, const Topology& topology,
               const MemoryPlan& plan, bool has_peer_access, Fault& fault);

  Network& network() { return network_; }
  const DomainMemory& domain() const { return domain_; }
  std::size_t gpu_bytes() const { return payload_.gpu_bytes() + domain_.gpu_bytes() + gpu_slab_bytes_; }

  // All ranks lay these out alike.
  BoxOffsets level_offsets(int level, int other) const;
  BoxOffsets mailbox_offsets(int level, int other) const;
  /// Only if the plan has trees.
  std::size_t trees_offset() const { return 2 * inbox_bytes_; }
  std::byte* trees() const { return payload_.own()->data() + trees_offset(); }

  /// `here` is where this rank hears from `peer`, and `there` where the peer hears from this rank.
  Connector connector(int peer, BoxOffsets here, BoxOffsets there);

  // For rings. These wait for no kernel and no peer, and one thread at a time may call them.
  /// Allocates the boxes, for `peer` or any other that is reached in the same way.
  OwnEnd add_ring(RingSet set, int ring, int peer);
  Connector connector(int peer, const OwnEnd& here, const End& there);

  std::size_t ring_semaphores(RingSet set, int ring) const;

 private:
  /// Holds rings of one set, either for the domain or for the network.
  struct Slab {
    std::unique_ptr<Memory> memory;
    End named;
    std::size_t used = 0;
  };

  Slab& add_slab(std::size_t bytes, bool for_domain);
  std::size_t semaphore_bytes() const;
  Connector over_network(int peer, const OwnEnd& here, const End& there);
  Connector over_nvlink(int peer, const std::byte* inbox, std::byte* outbox, std::size_t semaphores_here,
                        std::size_t semaphores_there) const;

  int rank_;
  Device& device_;
  const MemoryPlan& plan_;
  std::size_t inbox_bytes_;
  SharedRegion payload_;  // The inboxes, an outbox for each, and the multitree protocol's memory.
  SharedRegion signals_;
  DomainMemory domain_;  // The inboxes, then the semaphores.
  std::deque<Slab> slabs_;
  std::map<std::pair<RingSet, bool>, Slab*> newest_slabs_;
  std::map<FabricHandle, std::unique_ptr<Memory>> peers_slabs_;
  std::atomic<std::size_t> gpu_slab_bytes_ = 0;
  Network network_;  // After the memory, so that the proxy lets go of it first.
};

}  // namespace tutti
