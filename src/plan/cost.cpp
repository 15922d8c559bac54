#include "plan/cost.hpp"

#include <algorithm>
#include <tutti/packet.hpp>

#include "algos/direct.hpp"

namespace tutti {
namespace {

/// Packet inboxes stay in the cache. Staged ones, once all ranks' traffic outgrows it, cost this much more.
constexpr double kCacheBytes = 64e6;
constexpr double kUncachedFactor = 1.2;

/// What one call moves.
struct Load {
  int crossings;        // Of a link, one after another, for each tile.
  double link_bytes;    // That the busiest rank sends or receives.
  double block_bytes;   // That leave the busiest rank's blocks.
  double memory_bytes;  // Loaded and stored, by the average rank.
};

double wire_overhead(ProtocolKind protocol) {
  if (protocol == ProtocolKind::Packet) return double{NarrowPackets::kWireBytes} / NarrowPackets::kPayloadBytes;
  return protocol == ProtocolKind::Line ? double{LinePackets::kWireBytes} / LinePackets::kPayloadBytes : 1;
}

/// A block asks for 128 bytes with as much as it takes to store 32.
double leaving_blocks(double stored, double loaded) { return stored + loaded / 4; }

Load direct_load(Kind kind, int ranks, double bytes) {
  const double others = ranks - 1;
  if (kind == Kind::AllReduce) return {1, 2 * bytes * others / ranks, leaving_blocks(bytes, bytes), 2 * bytes};
  if (relays(kind, ranks, static_cast<std::int64_t>(bytes)))
    return {2, bytes, leaving_blocks(2 * bytes, bytes), bytes * (ranks + 2) / ranks};
  const double loaded = bytes * (reduces(kind) || scatters(kind) ? ranks : 1),
               stored = bytes * (reduces(kind) ? 1 : ranks);
  return {1, bytes * others, leaving_blocks(stored, loaded), (loaded + stored) / (has_root(kind) ? ranks : 1)};
}

Load load_of(const Algorithm& algorithm, Kind kind, int ranks, double bytes) {
  if (algorithm.protocol == ProtocolKind::Direct) return direct_load(kind, ranks, bytes);
  const double to_others = bytes * (ranks - 1) * wire_overhead(algorithm.protocol);
  const double input = bytes * (scatters(kind) ? ranks : 1), output = bytes * (gathers(kind) ? ranks : 1);
  const double link = algorithm.two_shot ? to_others * (has_root(kind) ? 1 : 2) / owners_of(kind, ranks) : to_others;
  const double memory = has_root(kind) ? (bytes * (ranks + 1) + 2 * to_others) / ranks : input + output + 2 * link;
  // One shot asks twice for an input that it sends to all: to prefetch it, or to read it again after the semaphore.
  const int readings = algorithm.two_shot || scatters(kind) ? 1 : 2;
  return {algorithm.two_shot ? 2 : 1, link, leaving_blocks(output + link, readings * input + link), memory};
}

}  // namespace

double predict(const Attempt& attempt, Link link) {
  const LinkCosts costs = costs_of(link);
  const ProtocolKind protocol = attempt.algorithm.protocol;
  const Load load = load_of(attempt.algorithm, attempt.kind, attempt.ranks, static_cast<double>(attempt.bytes));
  const double through_memory = load.memory_bytes * (costs.shares_memory ? attempt.ranks : 1);
  const bool spills = protocol == ProtocolKind::Staged && through_memory > kCacheBytes;
  const double moving =
      std::max({load.link_bytes / costs.link_rate, load.block_bytes / costs.block_rate / attempt.max_blocks,
                through_memory / costs.memory_rate * (spills ? kUncachedFactor : 1)});
  const double rounds = static_cast<double>(attempt.tiles) * load.crossings;
  const double launch = costs.launch * (attempt.overlaps ? 1 : 2);
  if (protocol == ProtocolKind::Direct) return launch + costs.crossing + rounds * costs.semaphore + moving;
  // A block at a semaphore does nothing else, whereas warps that poll for packets wait while others move data.
  if (protocol == ProtocolKind::Staged) return launch + rounds * costs.semaphore + moving;
  if (link.kind == LinkClass::Cpu) return launch + rounds * costs.crossing + moving;
  return launch + load.crossings * costs.crossing + std::max(moving, (rounds - load.crossings) * costs.crossing);
}

}  // namespace tutti
