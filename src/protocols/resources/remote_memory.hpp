// The memory through which a rank talks to other hosts: boxes for the levels above the host, a pool of rings, and
// mailboxes.
#pragma once
#include <tutti/channel.hpp>

#include "protocols/resources/memory_plan.hpp"
#include "transport/memory/shared_region.hpp"

namespace tutti {

class RemoteMemory {
 public:
  /// Collective.
  RemoteMemory(Control& control, Device& device, const Settings& settings, const MemoryPlan& plan, Fault& fault);

  Network& network() { return network_; }
  std::size_t gpu_bytes() const { return payload_.gpu_bytes(); }

  /// Where one end of a connector keeps its box and its semaphores. All ranks lay these out alike.
  struct Offsets {
    std::size_t box;        ///< In bytes.
    std::size_t semaphore;  ///< In words.
  };
  /// `box` is the offset among all levels' boxes, and `set` the number of the member's semaphores.
  Offsets level_offsets(std::size_t box, int set) const;
  Offsets ring_offsets(int ring) const;
  Offsets mailbox_offsets(int level, int other) const;

  /// `here` is where this rank hears from `peer`, and `there` where the peer hears from this rank.
  Channel connector(int peer, Offsets here, Offsets there);

 private:
  const MemoryPlan& plan_;
  std::size_t first_level_box_;  // Level 0 never leaves a host, so its boxes are left out.
  std::size_t inbox_bytes_;
  SharedRegion payload_;  // The inboxes, then an outbox for each.
  SharedRegion signals_;
  Network network_;  // After the memory, so that the proxy lets go of it first.
};

}  // namespace tutti
