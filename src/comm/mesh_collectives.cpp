// Collectives for up to 8 ranks of one host.
#include <algorithm>

#include "algos/collective.hpp"
#include "algos/direct.hpp"
#include "algos/packet_wire.hpp"
#include "comm/collectives.hpp"
#include "comm/fabric.hpp"
#include "comm/windows.hpp"

namespace tutti {
namespace {

class MeshCollectives : public Collectives {
 public:
  MeshCollectives(Fabric& fabric, const Windows& windows)
      : context_(fabric.context()),
        windows_(windows),
        advice_(fabric.advice),
        limit_(fabric.plan.limit),
        kernels_(fabric.device, context_.ranks, fabric.lines),
        tuner_({context_.ranks, fabric.neighbour_link(), limit_, fabric.lines, fabric.plan.packet_lanes(fabric.lines),
                fabric.plan.staged_slot_rows, fabric.topology.max_uncrowded_blocks},
               fabric.topology.algorithm) {
    const MemoryPlan& plan = fabric.plan;
    packets_.rounds = fabric.workspace->at<std::uint64_t>(plan.local.packet_rounds);
    staged_.rounds = fabric.workspace->at<std::uint64_t>(plan.local.staged_rounds);
    direct_.rounds = fabric.workspace->at<std::uint64_t>(plan.local.direct_rounds);
    staged_.slot_bytes = plan.staged_slot_rows * kRowBytes;
    const auto berth = [&](int member) { return fabric.staged_berth(member * staged_.slot(limit_.count, 0), member); };
    const int wire_bytes = fabric.lines ? LinePackets::kWireBytes : NarrowPackets::kWireBytes;
    const int sender_bytes = batch_depth(fabric.lines ? Protocol::Line : Protocol::Packet, context_.ranks) * wire_bytes;
    const Seating seat{context_.rank, context_.ranks};
    packets_.inbox = fabric.memory.of(seat.rank) + plan.shared.packets;
    for (int other = 0; other < seat.ranks - 1; ++other) {
      const int peer = seat.rank_of(other), place_there = Seating{peer, seat.ranks}.other_of(seat.rank);
      std::byte* const their_inbox = fabric.memory.of(peer) + plan.shared.packets;
      packets_.outbox[other] = their_inbox + std::ptrdiff_t{place_there} * sender_bytes;
      packets_.token_outbox[other] = their_inbox + PacketMesh::token_offset(place_there, wire_bytes);
      staged_.channel[other] = fabric.neighbour_channel(peer, berth(other), berth(place_there));
    }
    for (int rank = 0; rank < seat.ranks; ++rank)
      direct_.semaphores[rank] =
          reinterpret_cast<std::uint64_t*>(fabric.memory.of(rank) + plan.shared.direct_semaphores);
  }

  /// Small calls that follow each other share a launch, unless that would change the order in which lanes run.
  void launch(std::span<const Work> works, Launcher& launcher) override {
    for (const Work& work : works) {
      const std::optional<InWindows> in_windows = windows_.place(work.call);
      const Choice choice = choose(work, in_windows);
      const Call call = laid_out(work.call, choice);
      const Kernel kernel = kernels_.for_call(*choice.algorithm, call.signature);
      if (choice.algorithm->uses_packets() && works.size() > 1 && choice.is_brief()) {
        if (series_.count == kMaxSeriesCalls || !limit_.run_at_once()) finish_series(launcher);
        add_to_series(call, choice);
        continue;
      }
      finish_series(launcher);
      const auto run = [&](const auto& arguments) {
        launcher.launch({kernel, choice.blocks.count, choice.blocks.warps, &arguments, choice.blocks.may_overlap()});
      };
      if (choice.algorithm->uses_packets())
        run(CallArguments<PacketMesh>{context_, choice.hands_over, call, packets_});
      else if (choice.algorithm->protocol == Protocol::Staged)
        run(CallArguments<StagedMesh>{context_, choice.hands_over, call, staged_});
      else if (in_windows)
        run(DirectArguments{context_, choice.hands_over, call, direct_, in_windows->placement});
    }
    finish_series(launcher);
  }

  Estimate estimate(const Work& work) const override {
    const Choice choice = choose(work, windows_.place(work.call));
    return {choice.algorithm->name, choice.blocks.count, choice.microseconds};
  }

 private:
  Choice choose(const Work& work, const std::optional<InWindows>& in_windows) const {
    Question question =
        advice_.applied_to({work.call.signature.kind, work.call.bytes(), in_windows.has_value(), work.max_blocks});
    if (in_windows && in_windows->in_pool) question.preferred = for_pools_;
    return tuner_.choose(question);
  }

  Call laid_out(Call call, const Choice& choice) const {
    call.lanes = static_cast<std::uint16_t>(choice.lanes);
    call.tile_rows = static_cast<std::uint16_t>(choice.tile_rows);
    call.two_shot = choice.algorithm->two_shot;
    call.signature.direct = choice.algorithm->protocol == Protocol::Direct;
    return call;
  }

  void add_to_series(const Call& call, const Choice& choice) {
    if (series_.count == 0 || choice.lanes > series_.lanes) {
      series_.lanes = choice.lanes;
      series_blocks_ = choice.blocks;
    }
    series_.hand_over = choice.hands_over && series_blocks_.may_overlap();
    series_.calls[series_.count++] = call;
  }

  void finish_series(Launcher& launcher) {
    if (series_.count == 0) return;
    series_.context = context_;
    series_.mesh = packets_;
    const SeriesArguments<PacketMesh> arguments = series_;
    series_.count = 0;
    launcher.launch(
        {kernels_.series(), series_blocks_.count, series_blocks_.warps, &arguments, series_blocks_.may_overlap()});
  }

  const Context& context_;
  const Windows& windows_;
  const Advice& advice_;
  const Algorithm* const for_pools_ = algorithm_named("direct");
  Blocks limit_;
  GroupKernels kernels_;
  Tuner tuner_;
  PacketMesh packets_{};
  StagedMesh staged_{};
  DirectMesh direct_{};
  SeriesArguments<PacketMesh> series_{};
  Blocks series_blocks_;
};

static_assert(sizeof(SeriesArguments<PacketMesh>) <= 4096);

}  // namespace

std::unique_ptr<Collectives> make_mesh_collectives(Fabric& fabric, const Windows& windows) {
  return std::make_unique<MeshCollectives>(fabric, windows);
}

}  // namespace tutti
