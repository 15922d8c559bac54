// The algorithms for ranks that form one clique, and their kernels.
#pragma once
#include <array>
#include <span>
#include <string_view>

#include "backend/device.hpp"
#include "protocols/call.hpp"

namespace tutti {

enum class ProtocolKind : std::uint8_t { Packet, Line, Staged, Direct };

struct Algorithm {
  std::string_view name;  ///< Also starts its kernels' names, with underscores.
  ProtocolKind protocol;
  bool two_shot;

  bool uses_packets() const { return protocol == ProtocolKind::Packet || protocol == ProtocolKind::Line; }
  bool performs(Kind kind, int ranks) const {
    // Gather's and scatter's root may work in place, so the ranks' offsets in a window need not agree.
    if (protocol == ProtocolKind::Direct) return kind != Kind::Gather && kind != Kind::Scatter;
    if (!two_shot) return true;
    // Between two ranks a second step saves no link bytes, only a staged all-reduce's second reading of its input.
    if (ranks == 2) return protocol == ProtocolKind::Staged && kind == Kind::AllReduce;
    return !scatters(kind) && !gathers(kind);
  }
  /// Whether TUTTI_ALGO=`wish` asks for it: a protocol, a shape, or both.
  bool answers_to(std::string_view wish) const;
};

inline constexpr std::array kAlgorithms{
    Algorithm{"packet-one-shot", ProtocolKind::Packet, false}, Algorithm{"packet-two-shot", ProtocolKind::Packet, true},
    Algorithm{"line-one-shot", ProtocolKind::Line, false},     Algorithm{"line-two-shot", ProtocolKind::Line, true},
    Algorithm{"staged-one-shot", ProtocolKind::Staged, false}, Algorithm{"staged-two-shot", ProtocolKind::Staged, true},
    Algorithm{"direct", ProtocolKind::Direct, false},
};

/// Throws an ncclInvalidArgument that lists the choices, unless `wish` is empty or names an algorithm.
void check_algorithm_name(std::string_view wish);

/// The rows that a warp holds for each member. Cliques of 2, 4 and 8 have kernels of their own, except for narrow
/// packets.
inline int batch_depth(ProtocolKind protocol, int ranks) {
  return protocol != ProtocolKind::Packet && kMaxPeers % ranks == 0 ? kMaxPeers / ranks : 1;
}

/// Loading can wait for a running kernel, which may be waiting for a peer that is waiting for us. So a GPU's first
/// communicator loads all that any later one could need.
void load_all_kernels(Device& device);

/// An algorithm's kernels, named ALGORITHM_COLLECTIVE_REDUCER. A call gets the most specialised that there is,
/// where "any" stands for every collective or every reduction.
class KernelFamily {
 public:
  KernelFamily() = default;
  KernelFamily(Device& device, const Module& module, std::string_view algorithm);

  Kernel operator[](const Signature& call) const;

 private:
  static constexpr std::array kReducers{"bf16", "f16", "f32", "any"};
  static constexpr std::array kCollectives{"all_reduce", "reduce_scatter", "reduce", "all_gather",
                                           "broadcast",  "all_to_all",     "gather", "scatter"};

  std::array<std::array<Kernel, kReducers.size()>, kCollectives.size()> kernels_{};  // Copies use the last reducer's.
};

/// The kernels of one clique, loaded.
class CliqueKernels {
 public:
  CliqueKernels(Device& device, int ranks, bool lines);

  Kernel for_call(const Algorithm& algorithm, const Signature& call) const {
    return families_[&algorithm - kAlgorithms.data()][call];
  }
  /// Only with lines.
  Kernel eager(const Signature& call) const { return eager_[call]; }
  /// Runs any calls that use packets.
  Kernel series() const { return series_; }

 private:
  std::array<KernelFamily, kAlgorithms.size()> families_;
  KernelFamily eager_;
  Kernel series_;
};

extern const Module levels_module, narrow_module, solo_module, transfers_module;
extern const Module ranks2_module, ranks4_module, ranks8_module, other_ranks_module;

}  // namespace tutti
