// Collectives for up to 8 ranks of one host.
#include <algorithm>
#include <bit>

#include "algos/collective.hpp"
#include "algos/direct.hpp"
#include "comm/tree_collectives.hpp"
#include "comm/windows.hpp"

namespace tutti {
namespace {

GroupShape shape_of(const Fabric& fabric) {
  const MemoryPlan& plan = fabric.plan;
  return {fabric.control.size(),
          fabric.neighbour_link(),
          plan.limit,
          fabric.lines,
          plan.packet_lanes(fabric.lines),
          plan.staged_slot_rows,
          fabric.topology.max_uncrowded_blocks};
}

/// Calls `visit(other, peer, place_there)` for each other rank. `place_there` is this rank's among the peer's others.
template <class Visit>
void each_other(const Fabric& fabric, const Visit& visit) {
  const Seating seat{fabric.control.rank(), fabric.control.size()};
  for (int other = 0; other < seat.ranks - 1; ++other)
    visit(other, seat.rank_of(other), Seating{seat.rank_of(other), seat.ranks}.other_of(seat.rank));
}

PacketMesh connect_packets(const Fabric& fabric) {
  const MemoryPlan& plan = fabric.plan;
  const int wire_bytes = fabric.lines ? LinePackets::kWireBytes : NarrowPackets::kWireBytes;
  const int depth = batch_depth(fabric.lines ? Protocol::Line : Protocol::Packet, fabric.control.size());
  PacketMesh mesh{.inbox = fabric.memory.of(fabric.control.rank()) + plan.shared.packets,
                  .rounds = fabric.workspace->at<std::uint64_t>(plan.local.packet_rounds),
                  .lanes_per_block = shape_of(fabric).packet_limit().warps};
  each_other(fabric, [&](int other, int peer, int place_there) {
    std::byte* const inbox = fabric.memory.of(peer) + plan.shared.packets;
    mesh.outbox[other] = inbox + std::ptrdiff_t{place_there} * depth * wire_bytes;
    mesh.token_outbox[other] = inbox + PacketMesh::token_offset(place_there, wire_bytes);
  });
  return mesh;
}

EagerMesh connect_eager(const Fabric& fabric) {
  const MemoryPlan& plan = fabric.plan;
  const Blocks limit = eager_limit(plan.limit);
  const int depth = batch_depth(Protocol::Line, fabric.control.size());
  const auto credits_of = [&](int rank) {
    return reinterpret_cast<std::uint64_t*>(fabric.memory.of(rank) + plan.shared.eager_credits);
  };
  EagerMesh mesh{
      .inbox = fabric.memory.of(fabric.control.rank()) + plan.shared.eager,
      .credits = credits_of(fabric.control.rank()),
      .rounds = fabric.workspace->at<std::uint64_t>(plan.local.eager_rounds),
      .known_credits = fabric.workspace->at<std::uint64_t>(plan.local.known_credits),
      .lanes_per_block = limit.warps,
      .buffers_per_lane = static_cast<int>(std::bit_floor<unsigned>(EagerMesh::kBuffers / limit.all_warps()))};
  each_other(fabric, [&](int other, int peer, std::ptrdiff_t place_there) {
    mesh.outbox[other] = fabric.memory.of(peer) + plan.shared.eager + place_there * EagerMesh::sender_bytes(depth);
    mesh.credit_out[other] = credits_of(peer) + place_there * EagerMesh::kCreditWords;
  });
  return mesh;
}

StagedMesh connect_staged(const Fabric& fabric) {
  const MemoryPlan& plan = fabric.plan;
  StagedMesh mesh{.rounds = fabric.workspace->at<std::uint64_t>(plan.local.staged_rounds),
                  .slot_bytes = static_cast<std::uint32_t>(plan.staged_slot_rows * kRowBytes)};
  const auto berth = [&](int member) { return fabric.staged_berth(member * mesh.slot(plan.limit.count, 0), member); };
  each_other(fabric, [&](int other, int peer, int place_there) {
    mesh.channel[other] = fabric.neighbour_channel(peer, berth(other), berth(place_there));
  });
  return mesh;
}

DirectMesh connect_direct(const Fabric& fabric) {
  const MemoryPlan& plan = fabric.plan;
  DirectMesh mesh{.rounds = fabric.workspace->at<std::uint64_t>(plan.local.direct_rounds)};
  for (int rank = 0; rank < fabric.control.size(); ++rank)
    mesh.semaphores[rank] = reinterpret_cast<std::uint64_t*>(fabric.memory.of(rank) + plan.shared.direct_semaphores);
  return mesh;
}

class MeshCollectives : public Collectives {
 public:
  MeshCollectives(Fabric& fabric, const Rings& rings, const Windows& windows)
      : context_(fabric.context()),
        windows_(windows),
        advice_(fabric.advice),
        kernels_(fabric.device, context_.ranks, fabric.lines),
        tuner_(shape_of(fabric), fabric.topology.algorithm),
        packets_(connect_packets(fabric)),
        eager_(connect_eager(fabric)),
        staged_(connect_staged(fabric)),
        direct_(connect_direct(fabric)),
        series_{.context = context_, .packets = packets_, .eager = eager_} {
    if (!fabric.lines && fabric.topology.algorithm.empty()) trees_.emplace(fabric, rings);
  }

  /// Small calls that follow each other share a launch.
  void launch(std::span<const Work> works, Launcher& launcher) override {
    for (const Work& work : works) {
      if (trees_ && is_eager(work.call.signature.kind, work.call.bytes())) {
        finish_series(launcher);
        trees_->launch(work, launcher);
        continue;
      }
      const std::optional<InWindows> in_windows = windows_.place(work.call);
      const Choice choice = choose(work, in_windows);
      const Call call = laid_out(work.call, choice);
      if (choice.algorithm->uses_packets() && works.size() > 1 && choice.is_brief()) {
        if (series_.count == kMaxSeriesCalls) finish_series(launcher);
        add_to_series(call, choice.blocks);
        continue;
      }
      finish_series(launcher);
      const Kernel kernel =
          choice.eager ? kernels_.eager(call.signature) : kernels_.for_call(*choice.algorithm, call.signature);
      const auto run = [&](const auto& arguments) {
        launcher.launch({kernel, choice.blocks.count, choice.blocks.warps, &arguments, choice.blocks.may_overlap()});
      };
      if (choice.eager)
        run(CallArguments<EagerMesh>{context_, choice.hands_over, call, eager_});
      else if (choice.algorithm->uses_packets())
        run(CallArguments<PacketMesh>{context_, choice.hands_over, call, packets_});
      else if (choice.algorithm->protocol == Protocol::Staged)
        run(CallArguments<StagedMesh>{context_, choice.hands_over, call, staged_});
      else if (in_windows)
        run(DirectArguments{context_, choice.hands_over, call, direct_, in_windows->placement});
    }
    finish_series(launcher);
  }

  Estimate estimate(const Work& work) const override {
    if (trees_ && is_eager(work.call.signature.kind, work.call.bytes())) return trees_->estimate(work);
    const Choice choice = choose(work, windows_.place(work.call));
    return {choice.algorithm->name, choice.blocks.count, choice.microseconds};
  }

 private:
  Choice choose(const Work& work, const std::optional<InWindows>& in_windows) const {
    Question question{work.call.signature.kind, work.call.bytes(), in_windows.has_value(), work.max_blocks};
    // A profile's cap on blocks would leave an eager call fewer buffers.
    if (!is_eager(question.kind, question.bytes)) question = advice_.applied_to(question);
    if (in_windows && in_windows->in_pool) question.preferred = for_pools_;
    return tuner_.choose(question);
  }

  Call laid_out(Call call, const Choice& choice) const {
    call.lanes = static_cast<std::uint16_t>(choice.lanes);
    call.tile_rows = static_cast<std::uint16_t>(choice.tile_rows);
    call.shape = choice.eager ? Shape::Eager : choice.algorithm->two_shot ? Shape::TwoShot : Shape::OneShot;
    call.blocks = static_cast<std::uint8_t>(choice.blocks.count);
    call.warps = static_cast<std::uint8_t>(choice.blocks.warps);
    call.signature.direct = choice.algorithm->protocol == Protocol::Direct;
    return call;
  }

  void add_to_series(const Call& call, Blocks blocks) {
    if (series_.count == 0) series_blocks_ = blocks;
    series_blocks_.count = std::max(series_blocks_.count, blocks.count);
    series_blocks_.warps = std::max(series_blocks_.warps, blocks.warps);
    series_.calls[series_.count++] = call;
  }

  void finish_series(Launcher& launcher) {
    if (series_.count == 0) return;
    const SeriesArguments arguments = series_;
    series_.count = 0;
    launcher.launch(
        {kernels_.series(), series_blocks_.count, series_blocks_.warps, &arguments, series_blocks_.may_overlap()});
  }

  const Context& context_;
  const Windows& windows_;
  const Advice& advice_;
  const Algorithm* const for_pools_ = algorithm_named("direct");
  GroupKernels kernels_;
  Tuner tuner_;
  PacketMesh packets_;
  EagerMesh eager_;
  StagedMesh staged_;
  DirectMesh direct_;
  std::optional<TreeCollectives> trees_;  // For eager calls over links that cannot carry lines.
  SeriesArguments series_;
  Blocks series_blocks_;
};

static_assert(sizeof(SeriesArguments) <= 4096);

}  // namespace

std::unique_ptr<Collectives> make_mesh_collectives(Fabric& fabric, const Rings& rings, const Windows& windows) {
  return std::make_unique<MeshCollectives>(fabric, rings, windows);
}

}  // namespace tutti
