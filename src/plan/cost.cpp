#include "plan/cost.hpp"

#include <algorithm>

namespace tutti {
namespace {

/// Packet inboxes stay in the cache. Staged ones, once all ranks' traffic outgrows it, cost this much more.
constexpr double kCacheBytes = 64e6;
constexpr double kUncachedFactor = 1.2;

}  // namespace

double CostModel::predict(const Load& load, int ranks, bool overlaps) const {
  const double through_memory = load.memory_bytes * (in_host.shares_memory ? ranks : 1);
  const bool spills = load.may_spill && through_memory > kCacheBytes;
  const double moving = std::max({load.link_bytes / in_host.link_rate,
                                  load.network_bytes / network.link_rate + load.network_messages * network.message,
                                  load.block_bytes / in_host.block_rate / load.blocks,
                                  through_memory / in_host.memory_rate * (spills ? kUncachedFactor : 1)});

  const double launches = in_host.launch * (load.launches + load.bookkeeping + (overlaps ? 0 : 1));
  const double first_tile = load.packet_hops * in_host.crossing + load.semaphore_hops * in_host.semaphore +
                            load.network_hops * network.semaphore + load.polls * in_host.poll;
  const double later_tiles = (load.tiles - 1) * first_tile;
  if (load.waits == Load::Waits::Hidden && !on_cpu) return launches + first_tile + std::max(moving, later_tiles);
  // Overlap hides the wait for the peer, but not the sender's fence.
  return launches + first_tile + moving + later_tiles * (load.waits == Load::Waits::Overlapped ? 0.5 : 1);
}

}  // namespace tutti
