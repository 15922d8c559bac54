// Within a clique every collective is the same thing: shards going from senders to receivers.
#pragma once
#include "protocols/call.hpp"

namespace tutti {

/// A call as one rank sees it.
struct Flow {
  Kind kind;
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

  TUTTI_HD Flow(Kind kind, const Call& call, Clique ranks)
      : kind(kind),
        clique(ranks),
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

// Knowing the collective at compile time removes conditions, as knowing the clique's size does. See protocol.hpp.

struct AnyKind {
  TUTTI_HD static Kind kind(const Call& call) { return call.signature.kind; }
};

#ifdef __CUDACC__
template <Kind kKind>
struct Always {
  TUTTI_HD static constexpr Kind kind(const Call& /*call*/) { return kKind; }
};
#else
template <Kind>
using Always = AnyKind;
#endif

}  // namespace tutti
