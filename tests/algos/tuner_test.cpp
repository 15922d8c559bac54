#include "plan/tuner.hpp"
#include "protocols/multicast.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "algos/levels/hop.hpp"
#include "algos/two_shot.hpp"
#include "algos/variants.hpp"
#include "layout.hpp"
#include "protocols/broadcast_ring.hpp"

namespace tutti::test {
namespace {

/// A communicator that does not exist.
struct Imagined {
  Imagined(const Topology& topology, bool lines, LinkClass link)
      : hierarchy(topology.host_of),
        memory(topology, hierarchy),
        cliques{hierarchy, memory, topology.hosts, lines},
        costs{costs_of(link), {2, 8, 8, 46'000, 60'000, 3'000'000, false, 1}, link == LinkClass::Cpu} {}

  Tuner tuner(std::string_view wish, int uncrowded_blocks = 0) const {
    return {cliques, costs, uncrowded_blocks, wish};
  }

  Hierarchy hierarchy;
  MemoryPlan memory;
  Cliques cliques;
  CostModel costs;
};

/// The limit that a tile's phase breaks on `rank`, or null.
const char* broken_slot(const Plan& plan, const Imagined& job, const PlanRequest& request, int rank,
                        std::int64_t tile) {
  const StagedLayout& layout = job.memory.staged;
  HierarchyView view = job.hierarchy.view_of(rank);
  view.least_slice_bytes = layout.least_slice_bytes();
  const PlannedCall planned{{{.signature = {static_cast<std::uint64_t>(request.bytes), 0, request.kind}}}, plan};
  const LevelsCall call{planned.call(), plan.tiling, 0, plan.tiling.tiles(request.kind, view.ranks, request.bytes)};
  const Schedule schedule(view, call, nullptr, tile, nullptr);
  for (int number = 0; number < Schedule::phases(view, plan.shape); ++number) {
    Phase phase{};
    schedule.describe(number, 0, phase);
    if (!phase.is_taken) continue;
    const bool packets = uses_packets(plan.protocol) && phase.level < job.memory.packet_levels;
    const int rows = phase.strips * divide_up(phase.strip_bytes, packets ? payload_bytes(plan.protocol) : kRowBytes);
    if (packets && rows > plan.blocks.warps) return "a warp for each row of packets";
    if (!packets && rows * kRowBytes > layout.slot_bytes(phase.level)) return "a staged slot";
  }
  return nullptr;
}

/// The same for a multitree plan's first and last channel.
const char* broken_tree(const Plan& plan, const Imagined& job, const PlanRequest& request, int rank) {
  const Tiling& tiling = plan.tiling;
  if (tiling.tile_shards * tiling.slice_bytes > job.memory.trees.tile_bytes()) return "a tree's carry buffer";
  if (tiling.tile_shards * plan.tile_rows * kRowBytes > job.memory.staged.slot_bytes(0)) return "a piece's slot";
  HierarchyView view = job.hierarchy.view_of(rank);
  job.memory.trees.describe(view);
  if (plan.channels !=
      std::min<std::int64_t>(view.trees.channels, tiling.tiles(request.kind, view.ranks, request.bytes)))
    return "every tree, in a call of more than a lap";
  if (plan.blocks.count <= plan.channels &&
      (plan.blocks.count - 1) * divide_up(plan.channels, plan.blocks.count) >= plan.channels)
    return "a channel for each block";
  for (int level = 1; level < view.levels; ++level) {
    const Level& clique = view.level[level];
    const int owner = clique.clique().rank, sender = clique.clique().rank_of(0);
    int end = clique.tree_inboxes;
    for (int channel = 0; channel < plan.channels; ++channel) {
      const Branch branch(view, level, channel, tiling.tile_shards * tiling.slice_bytes);
      if (!branch.has_owner(owner)) continue;
      const int begin = branch.inbox_offset(owner, sender, 0, branch.slice(owner).begin);
      if (begin < std::exchange(end, begin + branch.slice(owner).size())) return "another channel's inbox";
    }
    if (end > clique.tree_inboxes + clique.tree_slice_bytes) return "a tree's inbox";
  }
  return nullptr;
}

const char* broken_limit_across_levels(const Plan& plan, const Imagined& job, const PlanRequest& request) {
  const int ranks = job.hierarchy.ranks();
  if (plan.algorithm->name == "multitree") {
    const char* const first = broken_tree(plan, job, request, 0);
    return first != nullptr ? first : broken_tree(plan, job, request, ranks - 1);
  }
  if (plan.channels > job.memory.staged.upper_channels() || plan.channels > plan.blocks.count) return "the channels";
  if (plan.tiling.tile_shards * plan.tiling.slice_bytes > job.memory.staged.slot_bytes(0)) return "a carry buffer";
  if (uses_packets(plan.protocol) && plan.blocks.warps > job.memory.packet_limit(job.cliques.lines).warps)
    return "the packet channels";
  for (const std::int64_t tile : {std::int64_t{0}, plan.tiling.tiles(request.kind, ranks, request.bytes) - 1})
    for (const int rank : {0, ranks - 1})
      if (const char* const slot = broken_slot(plan, job, request, rank, tile)) return slot;
  return nullptr;
}

/// The limit that `plan` breaks, or null.
const char* broken_limit(const Plan& plan, const Imagined& job, const PlanRequest& request) {
  const MemoryPlan& memory = job.memory;
  if (plan.channels < 1 || plan.tile_rows < 1 || plan.blocks.count < 1 || plan.blocks.warps < 1) return "empty";
  if (plan.blocks.count > memory.limit.count) return "the communicator's block cap";
  if (request.max_blocks > 0 && plan.blocks.count > request.max_blocks) return "the call's block cap";
  if (plan.blocks.warps > memory.limit.warps) return "warps in a block";
  if (plan.protocol == ProtocolKind::Direct && !request.in_windows) return "direct without windows";
  if (uses_packets(plan.protocol) && job.cliques.lines == (plan.protocol == ProtocolKind::Packet))
    return "the packets' format";
  if (plan.kernel == nullptr) return nullptr;  // It goes by sends and receives.
  for (const Type type : {Type::Bf16, request.is_float_sum ? Type::F32 : Type::I8})
    if (variant_for(plan.kernel, {.kind = request.kind, .type = type})->symbol == nullptr)
      return "no variant of the kernel";
  if (memory.has_levels) return broken_limit_across_levels(plan, job, request);
  if (!uses_packets(plan.protocol)) {
    const bool has_spare_block = plan.is_eager && plan.blocks.count == plan.channels + 1;
    if (plan.channels != plan.blocks.count && !has_spare_block) return "a block for each channel";
    const bool uses_switch = plan.algorithm->uses_switch();
    const bool uses_hubs = plan.algorithm->name == "hub", is_all_reduce = request.kind == Kind::AllReduce;
    const bool has_slices = plan.shape == Shape::TwoShot || ((uses_switch || uses_hubs) && is_all_reduce);
    const int slices = has_slices ? TwoShot::slices(request.kind, job.hierarchy.ranks()) : 1;
    const std::int64_t last_offset = std::int64_t{plan.channels - 1} * plan.tile_rows * kRowBytes * slices;
    if (plan.protocol == ProtocolKind::Staged && last_offset >= request.bytes) return "a tile for each block";
    if (uses_switch) {
      const int in_slot = request.kind == Kind::Broadcast ? 1 : job.hierarchy.ranks();
      return in_slot * plan.tile_rows * kRowBytes > MulticastMesh::slot_bytes_for(memory.limit.count)
                 ? "a multicast slot"
                 : nullptr;
    }
    if (uses_hubs && plan.blocks.count > 6) return "the six blocks that a PCIe link is worth";
    if (plan.is_eager)
      return plan.channels > BroadcastMesh::kChannels || 2 * plan.tile_rows * kRowBytes > BroadcastMesh::kRingBytes
                 ? "half of a broadcast ring"
                 : nullptr;
    return (uses_hubs && is_all_reduce ? 2 : 1) * plan.tile_rows * kRowBytes > memory.staged.slot_bytes(0)
               ? "a staged slot"
               : nullptr;
  }
  const Blocks room = plan.is_eager ? memory.eager_limit() : memory.packet_limit(job.cliques.lines);
  if (plan.blocks.count > room.count || plan.blocks.warps > room.warps) return "the packet channels";
  if (plan.channels > plan.blocks.all_warps()) return "a warp for each channel";
  return plan.tile_rows > batch_depth(plan.protocol, job.hierarchy.ranks()) ? "a packet slot" : nullptr;
}

/// Sizes are spread evenly over the powers of two from 1 byte to 1 TiB, and half of them lie next to one.
PlanRequest random_request(std::mt19937_64& random, Kind kind) {
  const std::uint64_t power = std::uint64_t{2} << random() % 40;
  const std::uint64_t bytes = random() % 2 == 0 ? power - 1 + random() % 3 : power + random() % power;
  const int cap = random() % 2 == 0 ? 0 : static_cast<int>(random() % 70);
  PlanRequest request{kind, static_cast<std::int64_t>(bytes), random() % 2 == 0, cap};
  request.in_multicast = request.in_windows && random() % 2 == 0;
  request.is_float_sum = random() % 2 == 0;
  return request;
}

class EveryPlan : public testing::Test {
 protected:
  void try_out(const Topology& topology) {
    for (const bool lines : {false, true}) {
      Imagined job(topology, lines, lines ? LinkClass::NvLink : LinkClass::Pcie);
      if (lines && !job.memory.has_levels) job.cliques.multicast = {true, true};
      job.cliques.has_copy_engines = !lines && !job.memory.has_levels;
      try_out(topology, job, "");
      for (const Algorithm& algorithm : kAlgorithms)
        if (algorithm.is_tunable) try_out(topology, job, algorithm.name);
    }
  }

  std::set<std::string_view> chosen_;

 private:
  void try_out(const Topology& topology, const Imagined& job, std::string_view wish) {
    const Tuner tuner = job.tuner(wish);
    for (int call = 0; call < 64 && !HasFailure(); ++call) {
      const PlanRequest request = random_request(random_, static_cast<Kind>(call % static_cast<int>(Kind::Send)));
      const Plan plan = tuner.choose(request);
      chosen_.insert(plan.algorithm->name);
      if (const char* const limit = broken_limit(plan, job, request))
        FAIL() << limit << ": " << describe(topology) << ", " << plan.algorithm->name << ", " << request.bytes
               << " bytes";
    }
  }

  std::mt19937_64 random_{4};
};

TEST_F(EveryPlan, InOneCliqueFitsTheBlockCapAndThePlannedMemory) {
  each_single_clique([&](const Topology& topology) { try_out(topology); });
  for (const Algorithm& algorithm : kAlgorithms) {
    const bool needs_levels = algorithm.name == "levels" || algorithm.name == "multitree" ||
                              algorithm.name == "pairs" || algorithm.name == "rails";
    EXPECT_TRUE(!algorithm.is_tunable || chosen_.contains(algorithm.name) != needs_levels) << algorithm.name;
  }
}

TEST_F(EveryPlan, AcrossLevelsFitsThemToo) {
  for (const Backend backend : {Backend::Cuda, Backend::Host}) {
    for (const int hosts : {1, 2, 3, 9, 17, 130}) {
      for (const int ranks_a_host : {1, 2, 7, 8, 9, 72}) {
        Topology topology = equal_hosts(hosts, ranks_a_host, backend);
        if (hosts == 1 && ranks_a_host <= kMaxPeers) continue;
        try_out(topology);
        topology.host_of.pop_back();  // One host is short of a rank, or is gone.
        topology.hosts = topology.host_of.back() + 1;
        if (Hierarchy(topology.host_of).levels() > 1) try_out(topology);
      }
    }
  }
  for (const char* name : {"levels", "multitree", "pairs", "rails", "tree", "direct", "packet-one-shot",
                           "packet-two-shot", "line-one-shot", "line-two-shot", "staged-one-shot", "staged-two-shot"})
    EXPECT_TRUE(chosen_.contains(name)) << name;
}

TEST(Tuner, GivesAClusterPacketsForSmallCallsAndLargeMessagesForLargeOnes) {
  for (const int hosts : {2, 4, 9, 64, 512}) {
    const Imagined job(equal_hosts(hosts, 8), true, LinkClass::NvLink);
    const auto choice = [&](Kind kind, std::int64_t bytes) {
      return job.tuner("").choose({kind, bytes / Tiling::shards(kind, 8 * hosts)}).algorithm->name;
    };
    EXPECT_EQ(choice(Kind::AllReduce, 1 << 10), "line-one-shot") << hosts;
    for (const Kind kind : {Kind::AllReduce, Kind::ReduceScatter, Kind::Reduce, Kind::AllGather, Kind::Broadcast})
      EXPECT_EQ(choice(kind, 1 << 30), "multitree") << hosts << " hosts, kind " << static_cast<int>(kind);
  }
}

TEST(Tuner, GivesTwoSmallHostsTreesOnlyIfTheirBlocksCouldNotKeepUpWithTheNetwork) {
  Imagined job(equal_hosts(2, 2), true, LinkClass::NvLink);
  EXPECT_EQ(job.tuner("").choose({Kind::AllReduce, 256 << 20}).algorithm->name, "multitree");
  job.costs.network.link_rate = 3'000;
  EXPECT_EQ(job.tuner("").choose({Kind::AllReduce, 256 << 20}).algorithm->name, "levels");
}

TEST(Tuner, SendsAClustersSmallAllToAllAlongRails) {
  const Imagined job(equal_hosts(75, 8), true, LinkClass::NvLink);
  EXPECT_EQ(job.tuner("").choose({Kind::AllToAll, 8}).algorithm->name, "rails");
  EXPECT_EQ(job.tuner("").choose({Kind::AllToAll, 64 << 10}).algorithm->name, "pairs");

  Imagined small(equal_hosts(2, 4), true, LinkClass::NvLink);
  small.costs.network.message = 18;  // As on TCP.
  EXPECT_EQ(small.tuner("").choose({Kind::AllToAll, 128}).algorithm->name, "rails");
  EXPECT_NE(small.tuner("").choose({Kind::AllToAll, 2048}).algorithm->name, "rails");
}

TEST(Tuner, KeepsLargeMessagesUnderACapOnBlocks) {
  const Imagined job(equal_hosts(16, 8), true, LinkClass::NvLink);
  const Plan plan = job.tuner("").choose({Kind::AllReduce, 1 << 30, false, 4});
  EXPECT_EQ(plan.algorithm->name, "multitree");
  EXPECT_EQ(plan.blocks.count, 4);
}

TEST(Tuner, LeavesAnAlgorithmThatIsAskedForAllItsChannels) {
  Topology topology = equal_hosts(16, 8);
  topology.algorithm = "levels";
  const Imagined job(topology, true, LinkClass::NvLink);
  EXPECT_EQ(job.tuner("levels").choose({Kind::AllReduce, 1 << 30}).channels, 16);
}

TEST(Tuner, GivesHostsOfSeveralCliquesLevelsAndDirectWindows) {
  const Imagined job(equal_hosts(4, 16), true, LinkClass::NvLink);
  EXPECT_EQ(job.tuner("").choose({Kind::AllReduce, 1 << 30, false}).algorithm->name, "levels");
  EXPECT_EQ(job.tuner("").choose({Kind::AllReduce, 1 << 30, true}).algorithm->name, "direct");
}

/// Where one was clearly fastest, with the ranks sharing the PCIe 5 link of the test GPU.
TEST(Tuner, ChoosesForHostMemoryWhatWasMeasured) {
  using enum Kind;
  const std::vector<std::tuple<int, Kind, int, std::string_view>> fastest{{2, AllReduce, 1, "packet-one-shot"},
                                                                          {2, AllReduce, 16, "packet-one-shot"},
                                                                          {2, AllReduce, 128, "staged-one-shot"},
                                                                          {2, AllGather, 8192, "hub"},
                                                                          {2, Broadcast, 32768, "hub"},
                                                                          {2, ReduceScatter, 32768, "staged-one-shot"},
                                                                          {4, AllReduce, 1, "packet-one-shot"},
                                                                          {4, AllGather, 16, "staged-one-shot"},
                                                                          {4, AllReduce, 8192, "hub"},
                                                                          {4, ReduceScatter, 8192, "hub"},
                                                                          {4, Broadcast, 1024, "hub"},
                                                                          {8, AllReduce, 1, "staged-one-shot"},
                                                                          {8, AllReduce, 16, "staged-two-shot"},
                                                                          {8, AllGather, 1, "staged-one-shot"},
                                                                          {8, AllGather, 16, "staged-one-shot"},
                                                                          {8, AllGather, 128, "hub"},
                                                                          {8, ReduceScatter, 1024, "hub"},
                                                                          {8, AllReduce, 1024, "hub"}};
  for (const auto& [ranks, kind, kibibytes, name] : fastest) {
    Topology topology = equal_hosts(1, ranks);
    topology.max_blocks = 6;
    Imagined job(topology, false, LinkClass::HostMemory);
    job.costs.in_host.link_rate = 24'000.0 / ranks;
    job.cliques.hubs = 1;
    job.cliques.in_host_memory = job.cliques.has_copy_engines = true;
    const std::int64_t bytes = (kibibytes << 10) / Tiling::shards(kind, ranks);
    EXPECT_EQ(job.tuner("").choose({kind, bytes}).algorithm->name, name) << ranks << " ranks, " << kibibytes << " KiB";
  }
}

TEST(Tuner, LeavesHubsAloneWhereTheySaveNothing) {
  for (const LinkClass link : {LinkClass::NvLink, LinkClass::Pcie}) {
    Imagined job(equal_hosts(1, 4), link == LinkClass::NvLink, link);
    job.cliques.hubs = 3;
    for (const Kind kind : {Kind::AllReduce, Kind::ReduceScatter, Kind::AllGather, Kind::Broadcast})
      EXPECT_NE(job.tuner("").choose({kind, 64 << 20}).algorithm->name, "hub");
  }
}

TEST(Tuner, OnlyLightPacketsTriggerEarlyWhereBlocksWouldShareAMultiprocessor) {
  Topology topology = equal_hosts(1, 4);
  topology.max_overlapping_blocks = 21;
  const Imagined job(topology, true, LinkClass::SharedGpu);
  const auto triggers_early = [&](int uncrowded, const char* wish, Kind kind, std::int64_t bytes) {
    return job.tuner(wish, uncrowded).choose({kind, bytes, true}).triggers_early;
  };
  EXPECT_TRUE(triggers_early(16, "line", Kind::AllReduce, 512 << 10));
  EXPECT_FALSE(triggers_early(16, "line", Kind::AllReduce, 1 << 20));
  EXPECT_TRUE(triggers_early(21, "line", Kind::AllReduce, 1 << 20));
  EXPECT_TRUE(triggers_early(16, "line", Kind::AllGather, 128 << 10));
  EXPECT_FALSE(triggers_early(16, "line", Kind::AllGather, 256 << 10));
  EXPECT_TRUE(triggers_early(16, "direct", Kind::AllReduce, 256 << 10));
  EXPECT_FALSE(triggers_early(16, "direct", Kind::AllReduce, 512 << 10));
  EXPECT_FALSE(triggers_early(64, "line", Kind::AllReduce, 64 << 20));
}

TEST(Tuner, ABlockToLogTheCallIsAddedOnlyBelowTheCap) {
  const Blocks gpu{32, kMaxWarpsPerBlock, 21}, host{4, 1, 4};
  EXPECT_EQ(spread_blocks(1, gpu.capped(0)).count, 2);
  EXPECT_EQ(spread_blocks(1, gpu.capped(1)).count, 1);
  EXPECT_EQ(spread_blocks(3, gpu.capped(4)).count, 4);
  EXPECT_EQ(spread_blocks(32, gpu.capped(64)).count, 32);
  EXPECT_EQ(spread_blocks(1, host).count, 1);
}

}  // namespace
}  // namespace tutti::test
