#include "plan/tuner.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "layout.hpp"
#include "protocols/resources/memory_plan.hpp"

namespace tutti::test {
namespace {

/// The limit that `choice` breaks, or null.
const char* broken_limit(const Choice& choice, const CliqueShape& shape, const TuningQuery& query) {
  if (choice.algorithm == nullptr || !choice.algorithm->performs(query.kind, shape.ranks)) return "no algorithm";
  if (choice.channels < 1 || choice.tile_rows < 1 || choice.blocks.count < 1 || choice.blocks.warps < 1) return "empty";
  if (choice.blocks.count > shape.limit.count) return "the communicator's block cap";
  if (query.max_blocks > 0 && choice.blocks.count > query.max_blocks) return "the call's block cap";
  if (choice.blocks.warps > shape.limit.warps) return "warps in a block";
  const ProtocolKind protocol = choice.algorithm->protocol;
  if (protocol == ProtocolKind::Direct && !query.in_windows) return "direct without windows";
  if (!choice.algorithm->uses_packets()) {
    if (choice.channels != choice.blocks.count) return "a block for each channel";
    return choice.tile_rows > shape.staged_slot_rows ? "a staged slot" : nullptr;
  }
  if (shape.lines != (protocol == ProtocolKind::Line)) return "the packets' format";
  if (choice.channels > shape.packet_channels) return "the packet channels";
  if (choice.channels > choice.blocks.all_warps()) return "a warp for each channel";
  return choice.tile_rows > batch_depth(protocol, shape.ranks) ? "a packet slot" : nullptr;
}

/// Sizes are spread evenly over the powers of two from 1 byte to 1 TiB, and half of them lie next to one.
TuningQuery random_query(std::mt19937_64& random, Kind kind) {
  const std::uint64_t power = std::uint64_t{2} << random() % 40;
  const std::uint64_t bytes = random() % 2 == 0 ? power - 1 + random() % 3 : power + random() % power;
  const int cap = random() % 2 == 0 ? 0 : static_cast<int>(random() % 70);
  return {kind, static_cast<std::int64_t>(bytes), random() % 2 == 0, cap};
}

TEST(Tuner, EveryChoiceFitsTheBlockCapAndThePlannedMemory) {
  std::mt19937_64 random(4);
  std::set<const Algorithm*> chosen;
  const auto try_out = [&](const Topology& topology, const CliqueShape& shape, std::string_view wish) {
    const Tuner tuner(shape, wish);
    for (int call = 0; call < 64 && !HasFailure(); ++call) {
      const TuningQuery query = random_query(random, static_cast<Kind>(call % static_cast<int>(Kind::Send)));
      const Choice choice = tuner.choose(query);
      chosen.insert(choice.algorithm);
      if (const char* const limit = broken_limit(choice, shape, query))
        FAIL() << limit << ": " << describe(topology) << ", " << wish << ", " << query.bytes << " bytes";
    }
  };
  each_single_group([&](const Topology& topology) {
    const MemoryPlan plan(topology, Hierarchy(topology.host_of));
    const int ranks = static_cast<int>(topology.host_of.size());
    for (const bool lines : {false, true}) {
      const LinkClass link = lines ? LinkClass::NvLink : LinkClass::Pcie;
      const CliqueShape shape{ranks, link, plan.limit, lines, plan.packet_channels(lines), plan.staged_slot_rows};
      try_out(topology, shape, "");
      for (const Algorithm& algorithm : kAlgorithms) try_out(topology, shape, algorithm.name);
    }
  });
  EXPECT_EQ(chosen.size(), kAlgorithms.size());
}

TEST(Tuner, OnlyLightPacketsTriggerEarlyWhereBlocksWouldShareAMultiprocessor) {
  const auto triggers_early = [](int uncrowded, const char* wish, Kind kind, std::int64_t bytes) {
    const CliqueShape shape{4, LinkClass::SharedGpu, {32, kMaxWarpsPerBlock, 21}, true, 512, 256, uncrowded};
    return Tuner(shape, wish).choose({kind, bytes, true}).triggers_early;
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
