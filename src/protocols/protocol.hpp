// A protocol moves rows between the members of a clique, in numbered rounds, and hides how they travel. An object of it
// is one channel's end. The packet, eager and staged protocols have the same members:
//
//   const Round round = protocol.open_round();
//   protocol.each_step(rows, batch, [&](Step step) { /* load */ return protocol.send(round, to, step, batch, ...); });
//   protocol.publish(round);
//   protocol.await(round);
//   protocol.each_step(rows, batch, [&](Step step) { protocol.receive(round, from, step, batch); /* store */ });
//
// Those that return a bool give false once the communicator has stopped. A protocol with kOverlaps allows a second
// round to be sent before the first has been received.
#pragma once
#include "protocols/batch.hpp"
#include "protocols/channel.hpp"

namespace tutti {

/// A round, or a part of one. Over a whole round each member of a clique tells every other, and hears from it, once.
/// The eager protocol is the exception: it uses only the number.
struct Round {
  std::uint64_t number;
  Others tell;
  Others hear;
  bool is_last_part = true;
};

/// What a channel reads from device memory as it starts. The count is kept there so that a replayed graph advances it.
struct ChannelState {
  std::uint64_t rounds;
  bool healthy;
};

// A kernel that knows its clique's size at compile time has almost no conditions left. That matters on a GPU, where a
// thread would meet them for every 16 bytes, and not on a CPU, where it meets them for every 512.

template <int kMost>
struct UpTo {
  static constexpr int kWidth = kMost;
  TUTTI_HD static Clique of(Clique clique) { return clique; }
};

#ifdef __CUDACC__
template <int kRanks>
struct Exactly {
  static constexpr int kWidth = kRanks;
  TUTTI_HD static Clique of(Clique clique) { return {clique.rank, kRanks}; }
};
#else
template <int kRanks>
using Exactly = UpTo<kRanks>;
#endif

/// The rows that a warp holds for each member, in a communicator of one clique. Those of 2, 4 and 8 have kernels of
/// their own, except for narrow packets.
constexpr int batch_depth(ProtocolKind protocol, int ranks) {
  return protocol != ProtocolKind::Packet && kMaxPeers % ranks == 0 ? kMaxPeers / ranks : 1;
}

}  // namespace tutti
