// Within a clique every collective is the same thing: shards going from senders to receivers.
#pragma once
#include "protocols/call.hpp"

namespace tutti {

/// A call as one rank sees it.
struct Flow {
  Clique clique;
  bool rooted;
  bool sends;
  bool receives;
  Others senders;
  Others receivers;
  bool same_for_all;  ///< Every receiver gets the same shard.
  std::int64_t send_stride;
  std::int64_t recv_stride;
  bool in_place;  ///< The shard that this rank sends itself is already where it belongs.

  TUTTI_HD Flow(Kind kind, const Call& call, Clique clique)
      : clique(clique),
        rooted(has_root(kind)),
        sends(!from_root(kind) || clique.rank == call.signature.peer),
        receives(!to_root(kind) || clique.rank == call.signature.peer),
        senders(from_root(kind) ? clique.only(call.signature.peer) : clique.all()),
        receivers(to_root(kind) ? clique.only(call.signature.peer) : clique.all()),
        same_for_all(!scatters(kind)),
        send_stride(scatters(kind) ? call.bytes() : 0),
        recv_stride(gathers(kind) ? call.bytes() : 0),
        in_place(call.send + clique.rank * send_stride == call.recv + clique.rank * recv_stride) {}
};

// A kernel that knows its collective and its rank count at compile time has almost no conditions left. That matters on
// a GPU, where a thread would meet them for every 16 bytes, and not on a CPU, where it meets them for every 512.

struct AnyKind {
  TUTTI_HD static Kind kind(const Call& call) { return call.signature.kind; }
};

template <int kMost>
struct UpTo {
  static constexpr int kWidth = kMost;
  TUTTI_HD static Clique clique(const Context& context) { return {context.rank, context.ranks}; }
};

#ifdef __CUDACC__
template <Kind kKind>
struct Always {
  TUTTI_HD static constexpr Kind kind(const Call& /*call*/) { return kKind; }
};

template <int kRanks>
struct Exactly {
  static constexpr int kWidth = kRanks;
  TUTTI_HD static Clique clique(const Context& context) { return {context.rank, kRanks}; }
};
#else
template <Kind>
using Always = AnyKind;

template <int kRanks>
using Exactly = UpTo<kRanks>;
#endif

}  // namespace tutti
