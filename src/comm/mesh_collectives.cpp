// Collectives for up to 8 ranks of one host.
#include <algorithm>
#include <bit>

#include "algos/collective.hpp"
#include "algos/direct.hpp"
#include "comm/tree_collectives.hpp"
#include "rma/windows.hpp"

namespace tutti {
namespace {

CliqueShape shape_of(const Resources& resources) {
  const MemoryPlan& plan = resources.plan;
  return {resources.control.size(),
          resources.neighbour_link(),
          plan.limit,
          resources.lines,
          plan.packet_channels(resources.lines),
          plan.staged_slot_rows,
          resources.topology.max_uncrowded_blocks};
}

/// Calls `visit(other, peer, place_there)` for each other rank. `place_there` is this rank's among the peer's others.
template <class Visit>
void each_other(const Resources& resources, const Visit& visit) {
  const Clique clique{resources.control.rank(), resources.control.size()};
  for (int other = 0; other < clique.ranks - 1; ++other)
    visit(other, clique.rank_of(other), Clique{clique.rank_of(other), clique.ranks}.other_of(clique.rank));
}

PacketMesh connect_packets(const Resources& resources) {
  const MemoryPlan& plan = resources.plan;
  const int wire_bytes = resources.lines ? LinePackets::kWireBytes : NarrowPackets::kWireBytes;
  const int depth = batch_depth(resources.lines ? ProtocolKind::Line : ProtocolKind::Packet, resources.control.size());
  PacketMesh mesh{.inbox = resources.memory.of(resources.control.rank()) + plan.shared.packets,
                  .rounds = resources.workspace->at<std::uint64_t>(plan.local.packet_rounds),
                  .channels_per_block = shape_of(resources).packet_limit().warps};
  each_other(resources, [&](int other, int peer, int place_there) {
    std::byte* const inbox = resources.memory.of(peer) + plan.shared.packets;
    mesh.outbox[other] = inbox + std::ptrdiff_t{place_there} * depth * wire_bytes;
    mesh.token_outbox[other] = inbox + PacketMesh::token_offset(place_there, wire_bytes);
  });
  return mesh;
}

EagerMesh connect_eager(const Resources& resources) {
  const MemoryPlan& plan = resources.plan;
  const Blocks limit = eager_limit(plan.limit);
  const int depth = batch_depth(ProtocolKind::Line, resources.control.size());
  const auto credits_of = [&](int rank) {
    return reinterpret_cast<std::uint64_t*>(resources.memory.of(rank) + plan.shared.eager_credits);
  };
  EagerMesh mesh{
      .inbox = resources.memory.of(resources.control.rank()) + plan.shared.eager,
      .credits = credits_of(resources.control.rank()),
      .rounds = resources.workspace->at<std::uint64_t>(plan.local.eager_rounds),
      .known_credits = resources.workspace->at<std::uint64_t>(plan.local.known_credits),
      .channels_per_block = limit.warps,
      .buffers_per_channel = static_cast<int>(std::bit_floor<unsigned>(EagerMesh::kBuffers / limit.all_warps()))};
  each_other(resources, [&](int other, int peer, std::ptrdiff_t place_there) {
    mesh.outbox[other] = resources.memory.of(peer) + plan.shared.eager + place_there * EagerMesh::sender_bytes(depth);
    mesh.credit_out[other] = credits_of(peer) + place_there * EagerMesh::kCreditWords;
  });
  return mesh;
}

StagedMesh connect_staged(const Resources& resources) {
  const MemoryPlan& plan = resources.plan;
  StagedMesh mesh{.rounds = resources.workspace->at<std::uint64_t>(plan.local.staged_rounds),
                  .slot_bytes = static_cast<std::uint32_t>(plan.staged_slot_rows * kRowBytes)};
  const auto offsets = [&](int member) {
    return resources.staged_offsets(member * mesh.slot(plan.limit.count, 0), member);
  };
  each_other(resources, [&](int other, int peer, int place_there) {
    mesh.connector[other] = resources.neighbour_connector(peer, offsets(other), offsets(place_there));
  });
  return mesh;
}

DirectMesh connect_direct(const Resources& resources) {
  const MemoryPlan& plan = resources.plan;
  DirectMesh mesh{.rounds = resources.workspace->at<std::uint64_t>(plan.local.direct_rounds)};
  for (int rank = 0; rank < resources.control.size(); ++rank)
    mesh.semaphores[rank] = reinterpret_cast<std::uint64_t*>(resources.memory.of(rank) + plan.shared.direct_semaphores);
  return mesh;
}

class MeshCollectives : public Collectives {
 public:
  MeshCollectives(Resources& resources, const Rings& rings, const Windows& windows)
      : context_(resources.context()),
        windows_(windows),
        overrides_(resources.overrides),
        kernels_(resources.device, context_.ranks, resources.lines),
        tuner_(shape_of(resources), resources.topology.algorithm),
        packets_(connect_packets(resources)),
        eager_(connect_eager(resources)),
        staged_(connect_staged(resources)),
        direct_(connect_direct(resources)),
        series_{.context = context_, .packets = packets_, .eager = eager_} {
    if (!resources.lines && resources.topology.algorithm.empty()) trees_.emplace(resources, rings);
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
        run(CallArguments<EagerMesh>{context_, choice.triggers_early, call, eager_});
      else if (choice.algorithm->uses_packets())
        run(CallArguments<PacketMesh>{context_, choice.triggers_early, call, packets_});
      else if (choice.algorithm->protocol == ProtocolKind::Staged)
        run(CallArguments<StagedMesh>{context_, choice.triggers_early, call, staged_});
      else if (in_windows)
        run(DirectArguments{context_, choice.triggers_early, call, direct_, in_windows->placement});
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
    TuningQuery query{work.call.signature.kind, work.call.bytes(), in_windows.has_value(), work.max_blocks};
    // A profile's cap on blocks would leave an eager call fewer buffers.
    if (!is_eager(query.kind, query.bytes)) query = overrides_.applied_to(query);
    if (in_windows && in_windows->in_pool) query.preferred = for_pools_;
    return tuner_.choose(query);
  }

  Call laid_out(Call call, const Choice& choice) const {
    call.channels = static_cast<std::uint16_t>(choice.channels);
    call.tile_rows = static_cast<std::uint16_t>(choice.tile_rows);
    call.shape = choice.eager ? Shape::Eager : choice.algorithm->two_shot ? Shape::TwoShot : Shape::OneShot;
    call.blocks = static_cast<std::uint8_t>(choice.blocks.count);
    call.warps = static_cast<std::uint8_t>(choice.blocks.warps);
    call.signature.direct = choice.algorithm->protocol == ProtocolKind::Direct;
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
  const Overrides& overrides_;
  const Algorithm* const for_pools_ = algorithm_named("direct");
  CliqueKernels kernels_;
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

std::unique_ptr<Collectives> make_mesh_collectives(Resources& resources, const Rings& rings, const Windows& windows) {
  return std::make_unique<MeshCollectives>(resources, rings, windows);
}

}  // namespace tutti
