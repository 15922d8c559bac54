// What a plan has the busiest rank do. The cost model turns it into a time.
#pragma once
#include <tutti/packet.hpp>

#include "protocols/call.hpp"

namespace tutti {

struct Load {
  /// What becomes of the time that a channel waits between its tiles.
  enum class Waits : std::uint8_t {
    Hidden,      ///< Other warps move data meanwhile.
    Overlapped,  ///< It has sent the next tile first.
    Exposed,
  };

  // What one tile waits for, one after another.
  int packet_hops = 0;
  int semaphore_hops = 0;
  int network_hops = 0;
  int polls = 0;  ///< See LinkCosts::poll.

  double tiles = 1;  ///< That a channel takes one after another.
  Waits waits = Waits::Exposed;
  int launches = 1;
  double bookkeeping = 0;  ///< The kernel's work that moves no data, as so many launches' time.
  int blocks = 1;          ///< That could share the work.

  double link_bytes = 0;  ///< Sent or received within the host.
  double network_bytes = 0;
  double network_messages = 0;
  double block_bytes = 0;   ///< That leave its blocks. See leaving_blocks.
  double memory_bytes = 0;  ///< Loaded and stored, by the average rank.
  bool may_spill = false;   ///< Its inboxes are too large to be sure of staying in the cache.
};

/// A block asks for 128 bytes with as much as it takes to store 32.
constexpr double leaving_blocks(double stored, double loaded) { return stored + loaded / 4; }

constexpr int payload_bytes(ProtocolKind protocol) {
  return protocol == ProtocolKind::Line || protocol == ProtocolKind::Eager ? LinePackets::kPayloadBytes : kRowBytes;
}

/// The bytes that cross a link for each byte of data.
constexpr double wire_overhead(ProtocolKind protocol) {
  return double{kRowBytes} * (protocol == ProtocolKind::Packet ? 2 : 1) / payload_bytes(protocol);
}

/// For an algorithm that sends each tile through inboxes `hops` times, which puts `link_bytes` on the busiest rank's
/// links. It reads its input `readings` times.
constexpr Load through_inboxes(ProtocolKind protocol, Kind kind, int ranks, double bytes, int hops, double link_bytes,
                               int readings) {
  const double link = link_bytes * wire_overhead(protocol), to_others = bytes * (ranks - 1) * wire_overhead(protocol);
  const double input = bytes * input_shards(kind, ranks), output = bytes * output_shards(kind, ranks);
  const bool packets = uses_packets(protocol);
  return {.packet_hops = packets ? hops : 0,
          .semaphore_hops = packets ? 0 : hops,
          .polls = protocol == ProtocolKind::Packet ? hops * (ranks - 2) * (reduces(kind) ? 1 : 2) : 0,
          .waits = packets ? Load::Waits::Hidden : Load::Waits::Overlapped,
          .link_bytes = link,
          .block_bytes = leaving_blocks(output + link, readings * input + link),
          .memory_bytes = has_root(kind) ? (bytes * (ranks + 1) + 2 * to_others) / ranks : input + output + 2 * link,
          .may_spill = !packets};
}

}  // namespace tutti
