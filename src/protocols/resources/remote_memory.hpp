// The memory through which a rank talks to other hosts: boxes for the levels above the host, a pool of rings, and
// mailboxes.
#pragma once
#include "protocols/connector.hpp"
#include "protocols/resources/memory_plan.hpp"
#include "transport/memory/shared_region.hpp"

namespace tutti {

class RemoteMemory {
 public:
  /// Collective.
  RemoteMemory(Control& control, Device& device, const Settings& settings, const MemoryPlan& plan, Fault& fault);

  Network& network() { return network_; }
  std::size_t gpu_bytes() const { return payload_.gpu_bytes(); }

  // All ranks lay these out alike.
  BoxOffsets level_offsets(int level, int other) const;
  BoxOffsets ring_offsets(int ring) const;
  BoxOffsets mailbox_offsets(int level, int other) const;

  /// `here` is where this rank hears from `peer`, and `there` where the peer hears from this rank.
  Connector connector(int peer, BoxOffsets here, BoxOffsets there);

 private:
  const MemoryPlan& plan_;
  std::size_t inbox_bytes_;
  SharedRegion payload_;  // The inboxes, then an outbox for each.
  SharedRegion signals_;
  Network network_;  // After the memory, so that the proxy lets go of it first.
};

}  // namespace tutti
