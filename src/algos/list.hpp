// Every algorithm. The kernels, the tuner, TUTTI_ALGO, profiles, `tutti tune` and the self-test all come from this
// list. See plan/tuner.hpp for how one is chosen.
#pragma once
#include <algorithm>
#include <array>
#include <string_view>

#include "algos/direct.hpp"
#include "algos/one_shot.hpp"
#include "algos/two_shot.hpp"

// clang-format off
/// OWN(id, name, is_tunable) has a function plan_ID of its own, and kernels of its own if it needs any.
///
/// OVER(X, id, name, class, protocol, variants...) is a class like TwoShot over a protocol, named PROTOCOL-SHAPE. Its
/// variants (see variants.hpp) are for 2 ranks, for 4 and 8, and for any other number; Packet uses only the last. They
/// must cover all that its `performs` accepts, as GENERAL does.
///
/// The eager row is line-one-shot's form for small rooted calls, so it shares that name.
#define TUTTI_ALGORITHMS(OWN, OVER, X) \
  OWN(copy,      "copy",      false) \
  OWN(levels,    "levels",    true) \
  OVER(X, packet_one_shot, "packet-one-shot", OneShot, Packet, NO_VARIANTS,     NO_VARIANTS,    WITH_UNSHARDED) \
  OVER(X, packet_two_shot, "packet-two-shot", TwoShot, Packet, NO_VARIANTS,     NO_VARIANTS,    GENERAL) \
  OVER(X, line_one_shot,   "line-one-shot",   OneShot, Line,   WITH_ALL,        WITH_ALL,       WITH_ALL) \
  OVER(X, line_two_shot,   "line-two-shot",   TwoShot, Line,   NO_VARIANTS,     WITH_UNSHARDED, WITH_UNSHARDED) \
  OVER(X, staged_one_shot, "staged-one-shot", OneShot, Staged, WITH_ALL,        WITH_ALL,       WITH_ALL) \
  OVER(X, staged_two_shot, "staged-two-shot", TwoShot, Staged, ONLY_ALL_REDUCE, WITH_UNSHARDED, WITH_UNSHARDED) \
  OVER(X, direct,          "direct",          Direct,  Direct, WITH_ALL,        WITH_ALL,       WITH_ALL) \
  OVER(X, eager,           "line-one-shot",   OneShot, Eager,  WITH_BROADCAST,  WITH_BROADCAST, WITH_BROADCAST) \
  OWN(multitree, "multitree", true) \
  OWN(hub,       "hub",       true) \
  OWN(copy_engine, "copy-engine", true) \
  OWN(nvls,      "nvls",      true) \
  OWN(tree,      "tree",      false) \
  OWN(pairs,     "pairs",     true) \
  OWN(rails,     "rails",     true) \
  OWN(one_sided, "one-sided", false)

#define TUTTI_OWN_ROW(id, name, is_tunable) Algorithm{name, ProtocolKind::Staged, is_tunable},
#define TUTTI_OVER_ROW(X, id, name, Class, protocol, ...) \
  Algorithm{name, ProtocolKind::protocol, ProtocolKind::protocol != ProtocolKind::Eager},
// clang-format on

namespace tutti {

struct Algorithm {
  std::string_view name;  ///< A literal, so it ends with a zero.
  ProtocolKind protocol;
  bool is_tunable;  ///< Settings and profiles may name it. The others are taken wherever they apply.

  /// For an algorithm that needs windows. For any other, ask a communicator: see tuttiCommExplain.
  constexpr bool may_serve(Kind kind) const {
    return protocol != ProtocolKind::Direct || Direct::performs(protocol, kind, 0);
  }

  /// Settings must then allow it. It serves plain buffers, and is faster in windows.
  constexpr bool uses_switch() const { return name == "nvls"; }

  /// Whether TUTTI_ALGO=`wish` asks for it: a protocol, a shape, or both.
  constexpr bool answers_to(std::string_view wish) const {
    const std::size_t dash = name.find('-');
    return wish == name || wish == name.substr(0, dash) || wish == name.substr(dash + 1);
  }
};

inline constexpr std::array kAlgorithms{TUTTI_ALGORITHMS(TUTTI_OWN_ROW, TUTTI_OVER_ROW, )};

/// Null unless a tunable one has that name.
constexpr const Algorithm* algorithm_named(std::string_view name) {
  const auto* const found =
      std::ranges::find_if(kAlgorithms, [&](const Algorithm& one) { return one.is_tunable && one.name == name; });
  return found == kAlgorithms.end() ? nullptr : found;
}

}  // namespace tutti
