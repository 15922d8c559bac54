// The kernels of the algorithms in list.hpp that are written over a protocol, for each size of clique.
#pragma once
#include "algos/clique_kernel.hpp"
#include "algos/list.hpp"
#include "algos/variants.hpp"

// clang-format off
#define TUTTI_SKIP(...)
#define TUTTI_SIZED(X, name, variants, Class, protocol, Size) \
  X(name, TUTTI_##variants, CallKernel, Class, ProtocolOf<ProtocolKind::protocol, Size>)

#define TUTTI_RANKS2(X, id, name, Class, protocol, two, four_or_eight, other) \
  TUTTI_SIZED(X, id##_ranks2, two, Class, protocol, Exactly<2>)
#define TUTTI_RANKS4(X, id, name, Class, protocol, two, four_or_eight, other) \
  TUTTI_SIZED(X, id##_ranks4, four_or_eight, Class, protocol, Exactly<4>)
#define TUTTI_RANKS8(X, id, name, Class, protocol, two, four_or_eight, other) \
  TUTTI_SIZED(X, id##_ranks8, four_or_eight, Class, protocol, Exactly<8>)
#define TUTTI_OTHER_RANKS(X, id, name, Class, protocol, two, four_or_eight, other) \
  TUTTI_SIZED(X, id, other, Class, protocol, UpTo<kMaxPeers>)
// clang-format on
