// Every call becomes a Plan. Each algorithm that can serve the call offers one, the tuner picks one, and the
// plan's own function turns it into launches.
#pragma once
#include <optional>
#include <span>

#include "algos/levels/tiling.hpp"
#include "algos/list.hpp"
#include "protocols/resources/memory_plan.hpp"

namespace tutti {

struct Connections;
struct OneSidedArguments;
struct PlannedCall;

/// A checked call, waiting to be launched.
struct Work {
  Call call;
  int max_blocks = 0;               ///< A cap for this call alone, if not zero.
  cudaEvent_t on_launch = nullptr;  ///< The user's, to be recorded before the kernel.
  std::size_t position = 0;         ///< Among its group's collectives, sends and receives.
};

/// What all ranks know of their communicator. Plans depend on nothing else, so all ranks make the same.
struct Cliques {
  const Hierarchy& hierarchy;
  const MemoryPlan& memory;  ///< Hosts agree on its limits and on its layouts of inboxes, but not on its offsets.
  int hosts;
  bool lines;  ///< Packets are in the line format.
  MulticastUses multicast{};
  int hubs = 0;                   ///< See LinkTable::most_hubs. Zero unless the ranks are one clique of GPUs.
  bool has_copy_engines = false;  ///< See agree_on_copy_engines.
  bool in_host_memory = false;    ///< One clique of GPUs, and that is where they all meet.

  int ranks() const { return hierarchy.ranks(); }
  bool has(ProtocolKind protocol) const {
    return !uses_packets(protocol) || lines == (protocol != ProtocolKind::Packet);
  }
};

/// What a plan may depend on, of a call.
struct PlanRequest {
  Kind kind;
  std::int64_t bytes;         ///< Of one shard of the message.
  bool in_windows = false;    ///< The peers' buffers are mapped here.
  int max_blocks = 0;         ///< A tighter cap for this call, if not zero.
  bool is_remote = false;     ///< For a call with one peer: that is on another host.
  bool in_multicast = false;  ///< Those buffers have aligned multicast addresses too.
  bool is_float_sum = false;  ///< Of a type that the switch can add.
};

struct Plan {
  using Enqueue = void (*)(std::span<const PlannedCall> calls, Connections& connections, Launcher& launcher);

  /// Launches one call. It cannot fail half way, or wait for a peer.
  Enqueue enqueue;
  /// If not null, launches any number of consecutive calls whose plans have the same, together.
  Enqueue enqueue_together = nullptr;
  /// If not null, does beforehand whatever can fail or wait. It gets the calls that will be launched together.
  void (*prepare)(std::span<const PlannedCall> calls, Connections& connections) = nullptr;

  Kernel kernel = nullptr;
  Blocks blocks;
  ProtocolKind protocol = ProtocolKind::Staged;
  Shape shape = Shape::Other;
  int channels = 1;
  int tile_rows = 1;
  Tiling tiling{};  ///< Across levels.

  Load load;
  bool is_eager = false;        ///< Its givers do not wait for its receivers.
  bool hears_from_all = false;  ///< Its kernel can tell when all whom it needs have started. See PdlTrigger.
  /// It is taken only on request. A graph that holds it needs the staging memory, since copies cannot see a fault.
  bool uses_copy_engines = false;

  // The tuner fills these in.
  const Algorithm* algorithm = nullptr;
  double microseconds = 0;
  bool triggers_early = false;
};

struct PlannedCall {
  Work work;
  Plan plan;
  std::optional<Placement> placement{};          ///< If its buffers lie in windows.
  const OneSidedArguments* one_sided = nullptr;  ///< For Kind::OneSided.

  /// As the plan's kernel wants it.
  Call call() const {
    Call call = work.call;
    call.channels = static_cast<std::uint16_t>(plan.channels);
    call.tile_rows = static_cast<std::uint16_t>(plan.tile_rows);
    call.protocol = plan.protocol;
    call.shape = plan.shape;
    call.blocks = static_cast<std::uint8_t>(plan.blocks.count);
    call.warps = static_cast<std::uint8_t>(plan.blocks.warps);
    call.signature.direct = plan.protocol == ProtocolKind::Direct;
    return call;
  }
};

/// The plan that `algorithm`, one of kAlgorithms, offers. Empty if it cannot serve the call.
std::optional<Plan> offer_plan(const Algorithm& algorithm, const PlanRequest& request, const Cliques& cliques);

/// Loading can wait for a running kernel, which may be waiting for a peer that is waiting for us. So a GPU's first
/// communicator loads all that any later one could need.
void load_all_kernels(Device& device);

}  // namespace tutti
