// A kernel is compiled once for each of the calls that models spend their time in, and once more for all the rest.
#pragma once
#include <algorithm>

#include "backend/kernel.hpp"
#include "protocols/call.hpp"

namespace tutti {

/// A variant serves one collective or any, with one of these.
enum class Reduction : std::uint8_t { Bf16Sum, F16Sum, F32Sum, Any, Copy };
inline constexpr Kind kAnyKind = Kind::Send;

constexpr int serving(Kind kind, Reduction reduction) {
  return static_cast<int>(kind) << 8 | static_cast<int>(reduction);
}

/// The first variant of `kernel` that serves `call`, or the list's end. They are listed from the most specialised to
/// the least.
inline Kernel variant_for(Kernel kernel, const Signature& call) {
  const bool is_sum = call.op == Op::Sum || call.op == Op::Avg;
  const Reduction general = reduces(call.kind) ? Reduction::Any : Reduction::Copy;
  const Reduction special = !reduces(call.kind) || !is_sum ? general
                            : call.type == Type::Bf16      ? Reduction::Bf16Sum
                            : call.type == Type::F16       ? Reduction::F16Sum
                            : call.type == Type::F32       ? Reduction::F32Sum
                                                           : general;
  const int wanted[] = {serving(call.kind, special), serving(kAnyKind, special), serving(kAnyKind, general)};
  while (kernel->symbol != nullptr && std::ranges::count(wanted, kernel->serves) == 0) ++kernel;
  return kernel;
}

}  // namespace tutti

// Sets of variants, for TUTTI_MODULE. Each is of `Kernel<arguments..., Kinds, Reducer>`.
// clang-format off
#define TUTTI_SUMS(X, name, kind, Kinds, Kernel, ...) \
  X(name##_bf16, serving(kind, Reduction::Bf16Sum), Kernel<__VA_ARGS__, Kinds, Bf16Sum>) \
  X(name##_f16, serving(kind, Reduction::F16Sum), Kernel<__VA_ARGS__, Kinds, F16Sum>) \
  X(name##_f32, serving(kind, Reduction::F32Sum), Kernel<__VA_ARGS__, Kinds, F32Sum>)
#define TUTTI_SUMS_OF(X, name, kind, ...) TUTTI_SUMS(X, name, Kind::kind, Always<Kind::kind>, __VA_ARGS__)
#define TUTTI_COPY_OF(X, name, kind, Kernel, ...) \
  X(name, serving(Kind::kind, Reduction::Copy), Kernel<__VA_ARGS__, Always<Kind::kind>, Copier>)
#define TUTTI_ANY_REDUCTION(X, name, Kernel, ...) \
  X(name##_reduce_any, serving(kAnyKind, Reduction::Any), Kernel<__VA_ARGS__, AnyKind, AnyReducer>)

/// For a kernel that is never planned at this size.
#define TUTTI_NO_VARIANTS(X, name, ...)
/// Enough for every call. Each set below adds to this one, except the next.
#define TUTTI_GENERAL(X, name, Kernel, ...) \
  TUTTI_ANY_REDUCTION(X, name, Kernel, __VA_ARGS__) \
  X(name##_copy_any, serving(kAnyKind, Reduction::Copy), Kernel<__VA_ARGS__, AnyKind, Copier>)
#define TUTTI_ONLY_ALL_REDUCE(X, name, ...) \
  TUTTI_SUMS_OF(X, name##_all_reduce, AllReduce, __VA_ARGS__) TUTTI_ANY_REDUCTION(X, name, __VA_ARGS__)
#define TUTTI_WITH_SUMS(X, name, ...) TUTTI_SUMS(X, name, kAnyKind, AnyKind, __VA_ARGS__) TUTTI_GENERAL(X, name, __VA_ARGS__)
#define TUTTI_WITH_BROADCAST(X, name, ...) \
  TUTTI_COPY_OF(X, name##_broadcast, Broadcast, __VA_ARGS__) TUTTI_GENERAL(X, name, __VA_ARGS__)
/// All-reduce and broadcast.
#define TUTTI_WITH_UNSHARDED(X, name, ...) \
  TUTTI_SUMS_OF(X, name##_all_reduce, AllReduce, __VA_ARGS__) TUTTI_WITH_BROADCAST(X, name, __VA_ARGS__)
#define TUTTI_WITH_ALL(X, name, ...) \
  TUTTI_SUMS_OF(X, name##_reduce_scatter, ReduceScatter, __VA_ARGS__) \
  TUTTI_COPY_OF(X, name##_all_gather, AllGather, __VA_ARGS__) \
  TUTTI_COPY_OF(X, name##_all_to_all, AllToAll, __VA_ARGS__) \
  TUTTI_WITH_UNSHARDED(X, name, __VA_ARGS__)
// clang-format on
