#include "algos/levels/plan.hpp"

#include "algos/levels/channel.hpp"
#include "algos/levels/two_level.hpp"
#include "algos/variants.hpp"
#include "protocols/resources/connections.hpp"

namespace tutti {

extern const KernelVariant levels_kernel[], packet_levels_kernel[], two_level_in_host_kernel[],
    two_level_across_hosts_kernel[];

namespace {

/// A network message has a fixed cost, so a call is not spread over more channels in tiles smaller than this.
constexpr std::int64_t kSmallestNetworkTile = 128 << 10;
/// What working out a tile's phases takes the general kernel. Overlap hides it for all but the first. Fitted on the
/// test GPU.
constexpr double kBookkeeping = 10;
/// Across a network, its blocks move data for about this much of their time. Fitted to the model of an adapter.
constexpr double kBusyShare = 0.4;
constexpr std::int64_t kMostRelayedBytes = 256 << 10;

void enqueue(std::span<const PlannedCall> calls, Connections& connections, Launcher& launcher) {
  const Resources& resources = connections.resources;
  while (!calls.empty()) {
    const Plan& first = calls[0].plan;
    LevelsArguments arguments{resources.context(), connections.view, connections.view_bytes, resources.proxy_queue(),
                              connections.direct};
    arguments.count = std::min<int>(static_cast<int>(calls.size()), kMaxLevelsCalls);
    Blocks blocks = first.blocks;
    Kernel kernel = first.kernel;
    for (int i = 0; i < arguments.count; ++i) {
      const Call call = calls[i].call();
      const Tiling tiling = calls[i].plan.tiling;
      arguments.calls[i] = {call, tiling, resources.hierarchy.position(call.signature.peer),
                            tiling.tiles(call.signature.kind, arguments.context.ranks, call.bytes())};
      if (call.protocol == ProtocolKind::Packet) kernel = calls[i].plan.kernel;
      blocks.count = std::min(blocks.count, calls[i].plan.blocks.count);
      blocks.warps = std::max(blocks.warps, calls[i].plan.blocks.warps);
    }
    if (first.protocol == ProtocolKind::Direct) arguments.direct.placement = calls[0].placement.value();
    arguments.has_spare_block = blocks.count > first.channels;
    arguments.triggers_early = arguments.count == 1 && first.triggers_early;
    const Signature any_reduction{.kind = Kind::AllReduce, .type = Type::U8};
    const bool needs_any = arguments.count > 1 || first.tiling.is_two_level;
    blocks.launch(launcher, variant_for(kernel, needs_any ? any_reduction : calls[0].work.call.signature), &arguments);
    calls = calls.subspan(arguments.count);
  }
}

void enqueue_two_level(std::span<const PlannedCall> calls, Connections& connections, Launcher& launcher) {
  const Plan& plan = calls[0].plan;
  const auto launch_over = [&]<class Mesh>(Kernel kernel, const Mesh& upper) {
    const TwoLevelArguments<Mesh> arguments{connections.resources.context(),
                                            connections.resources.proxy_queue(),
                                            plan.blocks.count > plan.channels,
                                            plan.triggers_early,
                                            calls[0].call(),
                                            connections.packets,
                                            upper};
    plan.blocks.launch(launcher, variant_for(kernel, arguments.call.signature), &arguments);
  };
  const Level& upper = connections.level_one;
  upper.has_packets ? launch_over(two_level_in_host_kernel, upper.packets)
                    : launch_over(two_level_across_hosts_kernel, upper.staged);
}

/// A call's sizes, and the room that it has.
struct Problem {
  Problem(ProtocolKind protocol, Shape top_shape, const PlanRequest& request, const Cliques& cliques)
      : kind(request.kind),
        shards(Tiling::shards(kind, cliques.ranks())),
        shard_bytes(round_up(Tiling::shard_bytes(kind, cliques.ranks(), request.bytes), kSliceUnit)),
        payload(payload_bytes(protocol)),
        limit((uses_packets(protocol) ? cliques.memory.packet_limit(cliques.lines) : cliques.memory.limit)
                  .capped(request.max_blocks)),
        most_carried(cliques.memory.staged.most_carried(top_shape)) {
    // With packets, a warp has one row for each member.
    if (uses_packets(protocol)) most_carried = std::min(most_carried, limit.warps * payload);
  }

  std::int64_t bytes() const { return shards * shard_bytes; }

  Kind kind;
  int shards;
  std::int64_t shard_bytes;
  int payload;
  Blocks limit;
  int most_carried;
};

/// Spreads the call over `channels`, unless that makes tiles smaller than `smallest_tile`. Each shard's slice takes
/// whole rows at level 0.
std::optional<Tiling> cut(const Problem& problem, int owners, int channels, std::int64_t smallest_tile) {
  const std::int64_t whole_slice = round_up(divide_up(problem.shard_bytes, owners), kSliceUnit);
  const int most_rows = problem.most_carried / problem.payload;
  const auto tiling = [&](std::int64_t slice_bytes, std::int64_t shards) {
    return Tiling{static_cast<int>(slice_bytes), static_cast<std::uint8_t>(owners), false,
                  static_cast<std::uint16_t>(shards)};
  };
  if (problem.kind == Kind::AllToAll) {
    const std::int64_t shards =
        std::min<std::int64_t>(problem.shards, most_rows / divide_up(whole_slice, problem.payload));
    return shards > 0 ? std::optional(tiling(whole_slice, shards)) : std::nullopt;
  }
  // Shards are dealt evenly to as few tiles as can hold a row of each.
  const int shards = divide_up(problem.shards, divide_up(problem.shards, most_rows));
  const std::int64_t tile_bytes = std::max(divide_up(problem.bytes(), channels), smallest_tile);
  const std::int64_t wanted = round_up(divide_up(tile_bytes, owners * shards), problem.payload);
  const int most = shards == 1 ? problem.most_carried : most_rows / shards * problem.payload;
  return tiling(std::min({whole_slice, wanted, std::int64_t{most}}), shards);
}

Load load_of(const Plan& plan, const Problem& problem, std::int64_t tiles, const Cliques& cliques) {
  const Hierarchy& hierarchy = cliques.hierarchy;
  const auto bytes = static_cast<double>(problem.bytes());
  const bool packets = uses_packets(plan.protocol), direct = plan.protocol == ProtocolKind::Direct;
  Load load{.tiles = static_cast<double>(divide_up(tiles, plan.channels)),
            .waits = packets ? Load::Waits::Exposed : Load::Waits::Overlapped,
            .blocks = plan.channels,
            .may_spill = !packets && !direct};
  if (!plan.tiling.is_two_level)
    load.bookkeeping = kBookkeeping * (packets ? load.tiles : 1);
  else if (cliques.hosts == 1)
    load.waits = Load::Waits::Hidden;
  int& hops_in_host = packets ? load.packet_hops : load.semaphore_hops;

  const double input = gathers(problem.kind) ? bytes / problem.shards : bytes;
  const double output = scatters(problem.kind) ? bytes / problem.shards : bytes;
  const double in_clique =
      (input + output) / plan.tiling.owners * (hierarchy.widest(0) - 1) * wire_overhead(plan.protocol);
  if (hierarchy.widest(0) > 1) hops_in_host += direct ? 1 : 2;

  double share = bytes / plan.tiling.owners, above = 0;
  for (int level = 1; level < hierarchy.levels(); ++level) {
    const bool one_shot = level == hierarchy.levels() - 1 && plan.shape == Shape::OneShot;
    const int others = hierarchy.widest(level) - 1, hops = one_shot ? 1 : 2;
    // Of a message with shards, each member has or wants only its own.
    above += share * others *
             (problem.shards > 1 ? 1.0 / hierarchy.widest(level)
              : one_shot         ? 1
                                 : 2.0 / hierarchy.owners(level));
    (cliques.hosts > 1 ? load.network_hops : hops_in_host) += hops;
    if (cliques.hosts > 1) load.network_messages += static_cast<double>(tiles * hops * others);
    share /= hierarchy.owners(level);
  }

  load.link_bytes = in_clique + (cliques.hosts > 1 ? 0 : above);
  load.network_bytes = cliques.hosts > 1 ? above : 0;
  const double through_carry = plan.tiling.is_two_level ? 0 : 2 * (bytes / plan.tiling.owners + above);
  load.memory_bytes = input + output + (direct ? 0 : 2 * in_clique) + 2 * above + through_carry;
  load.block_bytes = leaving_blocks(load.memory_bytes / 2, load.memory_bytes / 2);
  if (cliques.hosts > 1) load.block_bytes /= kBusyShare;
  return load;
}

}  // namespace

bool is_worth_relaying(const PlanRequest& request, const Cliques& cliques) {
  const std::int64_t ranks = cliques.ranks();
  return round_up(request.bytes, kSliceUnit) <=
         kMostRelayedBytes / (request.kind == Kind::AllToAll ? ranks * ranks : ranks);
}

std::optional<Plan> plan_across_levels(ProtocolKind protocol, Shape top_shape, const PlanRequest& request,
                                       const Cliques& cliques) {
  const Kind kind = request.kind;
  if (kind == Kind::Gather || kind == Kind::Scatter) return {};
  if (kind == Kind::AllToAll && (protocol == ProtocolKind::Direct || !is_worth_relaying(request, cliques))) return {};
  const Problem problem(protocol, top_shape, request, cliques);
  const StagedLayout& layout = cliques.memory.staged;
  const Hierarchy& hierarchy = cliques.hierarchy;
  const bool is_two_level = kind == Kind::AllReduce && protocol == ProtocolKind::Line && top_shape == Shape::OneShot &&
                            hierarchy.levels() == 2 && hierarchy.owners(0) == hierarchy.widest(0);
  const std::int64_t worthwhile_owners = is_two_level             ? kMaxPeers
                                         : kind == Kind::AllToAll ? 1
                                                                  : problem.bytes() / layout.least_slice_bytes();
  const auto owners = static_cast<int>(std::clamp<std::int64_t>(worthwhile_owners, 1, hierarchy.owners(0)));

  // Overlapping the launch before saves more than fuller blocks cost. One of the blocks only logs.
  int channels = std::min(problem.limit.count, layout.upper_channels());
  const int overlapping = problem.limit.overlapping - 1;
  if (problem.bytes() <= std::int64_t{overlapping} * problem.limit.warps * problem.payload * owners)
    channels = std::min(channels, overlapping);
  const std::int64_t smallest_tile =
      cliques.hosts > 1 ? kSmallestNetworkTile : kWarpsBeforeNextBlock * problem.payload * owners;
  std::optional<Tiling> tiling = cut(problem, owners, channels, smallest_tile);
  if (!tiling) return {};
  if (is_two_level) tiling->slice_bytes = round_up(tiling->slice_bytes, problem.payload);
  tiling->is_two_level = is_two_level;

  const std::int64_t tiles = tiling->tiles(kind, cliques.ranks(), request.bytes);
  Plan plan{.enqueue = is_two_level ? enqueue_two_level : enqueue,
            .kernel = protocol == ProtocolKind::Packet ? packet_levels_kernel : levels_kernel,
            .protocol = protocol,
            .shape = top_shape,
            .channels = static_cast<int>(std::min<std::int64_t>(tiles, channels)),
            .tiling = *tiling,
            .hears_from_all = true};
  plan.blocks = spread_blocks(plan.channels, cliques.memory.limit.capped(request.max_blocks));
  plan.blocks.warps =
      std::min(tiling->tile_shards * divide_up(tiling->slice_bytes, problem.payload), problem.limit.warps);
  // In a launch shared by calls of several channels, the first block could wait in a later call for a peer that
  // launches them one by one, and keep out the blocks that the peer needs for the earlier.
  if (plan.channels == 1 && protocol != ProtocolKind::Direct) plan.enqueue_together = enqueue;
  plan.load = load_of(plan, problem, tiles, cliques);
  return plan;
}

/// Two members send the same bytes in one shot as in two. More do so only while the call is small.
std::optional<Plan> plan_across_levels(ProtocolKind protocol, const PlanRequest& request, const Cliques& cliques) {
  const Hierarchy& hierarchy = cliques.hierarchy;
  const Problem problem(protocol, Shape::OneShot, request, cliques);
  const std::int64_t owners = request.kind == Kind::AllToAll ? 1 : hierarchy.owners(0);
  const bool one_shot = hierarchy.widest(hierarchy.levels() - 1) == 2 ||
                        problem.bytes() <= std::min(kSmallestNetworkTile, owners * problem.most_carried);
  return plan_across_levels(protocol, one_shot ? Shape::OneShot : Shape::TwoShot, request, cliques);
}

std::optional<Plan> plan_levels(const PlanRequest& request, const Cliques& cliques) {
  if (!is_collective(request.kind) || !cliques.memory.has_levels) return {};
  return plan_across_levels(ProtocolKind::Staged, request, cliques);
}

}  // namespace tutti
