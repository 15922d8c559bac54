// Collectives for ranks that form several cliques: more than 8 of them, or more than one host.
#include "algos/levels.hpp"
#include "comm/collectives.hpp"
#include "comm/tree_collectives.hpp"

namespace tutti {
namespace {

StagedMesh connect_level(Resources& resources, int height, const Hierarchy::Members& clique) {
  const MemoryPlan& plan = resources.plan;
  StagedMesh mesh{.rounds = resources.workspace->at<std::uint64_t>(plan.local.staged_rounds) +
                            std::ptrdiff_t{height} * plan.limit.count,
                  .slot_bytes = static_cast<std::uint32_t>(plan.levels->slot_bytes(height))};
  const int members = static_cast<int>(clique.members.size()), our_set = height * kMaxPeers + clique.index;
  for (int member = 0; member < members; ++member) {
    if (member == clique.index) continue;
    const std::size_t box = plan.levels->box_offset(height, Clique{clique.index, members}.other_of(member));
    const std::size_t our_box = plan.levels->box_offset(height, Clique{member, members}.other_of(clique.index));
    const int rank = clique.members[member].rank, set = height * kMaxPeers + member;
    mesh.connector[member] = resources.topology.is_neighbour(rank)
                                 ? resources.neighbour_connector(rank, resources.staged_offsets(box, set),
                                                                 resources.staged_offsets(our_box, our_set))
                                 : resources.remote->connector(rank, resources.remote->level_offsets(box, set),
                                                               resources.remote->level_offsets(our_box, our_set));
  }
  return mesh;
}

const HierarchyView* upload_view(Resources& resources) {
  const MemoryPlan& plan = resources.plan;
  const Hierarchy& hierarchy = resources.hierarchy;
  const std::vector<Hierarchy::Members> cliques = hierarchy.cliques_of(resources.control.rank());
  auto* const rank_at = resources.workspace->at<std::int32_t>(plan.local.rank_at);
  HierarchyView view = hierarchy.view_of(resources.control.rank());
  view.rank_at = rank_at;
  view.workspace = resources.workspace->at(plan.local.chunks);
  view.chunk_bytes = plan.levels->chunk_bytes();
  for (int height = 0; height < view.levels; ++height)
    view.level[height].mesh = connect_level(resources, height, cliques[height]);
  auto* const uploaded = resources.workspace->at<HierarchyView>(plan.local.hierarchy_view);
  resources.device.copy(uploaded, &view, sizeof view);
  resources.device.copy(rank_at, hierarchy.rank_at().data(), hierarchy.ranks() * sizeof *rank_at);
  return uploaded;
}

class LevelCollectives : public Collectives {
 public:
  LevelCollectives(Resources& resources, Rings& rings)
      : resources_(resources),
        plan_(*resources.plan.levels),
        rings_(rings),
        trees_(resources, rings),
        kernels_(resources.device, levels_module, "levels"),
        any_kernel_(resources.device.kernel(levels_module, "levels_any_any")),
        view_(upload_view(resources)) {}

  void prepare(const Work& work) override {
    if (goes_by_pairs(work)) connect_transfers(rings_, as_transfers(work), RingSet::Collectives);
  }

  /// Small calls that follow each other share a launch.
  void launch(std::span<const Work> works, Launcher& launcher) override {
    while (!works.empty()) {
      std::size_t count = 1;
      if (goes_by_pairs(works[0])) {
        TransferLaunch pairs(rings_, as_transfers(works[0]), RingSet::Collectives);
        pairs.log(works[0].call.signature);
        pairs.launch(launcher);
      } else if (goes_by_tree(works[0])) {
        trees_.launch(works[0], launcher);
      } else {
        const std::size_t most = is_small(works[0]) ? std::min<std::size_t>(works.size(), kMaxLevelsCalls) : 1;
        while (count < most && is_small(works[count])) ++count;
        levels_call(works.first(count), launcher);
      }
      works = works.subspan(count);
    }
  }

  Estimate estimate(const Work& work) const override {
    const Kind kind = work.call.signature.kind;
    const double bytes =
        static_cast<double>(work.call.bytes()) * (scatters(kind) || gathers(kind) ? resources_.control.size() : 1);
    const LinkCosts& near = costs_of(resources_.neighbour_link());
    const LinkCosts& far = resources_.remote ? costs_of(resources_.network_link()) : near;
    if (goes_by_pairs(work))
      return {"pairs", resources_.plan.limit.capped(work.max_blocks).count,
              far.launch + far.semaphore + bytes / far.link_rate};
    if (goes_by_tree(work)) return trees_.estimate(work);

    const int chunk = static_cast<int>(std::clamp<double>(bytes, 1, plan_.chunk_bytes()));
    const LevelsPlan::Traffic traffic = plan_.all_reduce_traffic(chunk);
    double microseconds = far.launch + traffic.steps * far.semaphore;
    for (std::size_t level = 0; level < traffic.sent.size(); ++level)
      microseconds += bytes / chunk * static_cast<double>(traffic.sent[level]) / (level == 0 ? near : far).link_rate;
    return {"levels", spread_blocks(channels_for(work), limit_for(work)).count, microseconds};
  }

 private:
  bool goes_by_pairs(const Work& work) const { return !plan_.carries(work.call.signature.kind, work.call.bytes()); }
  bool goes_by_tree(const Work& work) const { return is_eager(work.call.signature.kind, work.call.bytes()); }

  /// Calls of several channels each keep a launch of their own. In a shared one, the first block could wait in a later
  /// call for a peer that launches them one by one, and keep out the blocks that the peer needs for the earlier.
  bool is_small(const Work& work) const {
    constexpr std::int64_t kSmallBytes = 256 << 10;
    return work.call.bytes() <= kSmallBytes && !goes_by_pairs(work) && !goes_by_tree(work) && channels_for(work) == 1;
  }

  void levels_call(std::span<const Work> works, Launcher& launcher) const {
    LevelsArguments arguments{resources_.context(), view_, resources_.proxy_queue()};
    Blocks limit = resources_.plan.limit;
    int channels = 1;
    for (const Work& work : works) {
      const Signature& signature = work.call.signature;
      LevelsCall& levels_call = arguments.calls[arguments.count++];
      levels_call = {work.call, plan_.chunking(signature.kind, work.call.bytes()),
                     resources_.hierarchy.position(signature.peer)};
      levels_call.call.channels = static_cast<std::uint16_t>(channels_for(work));
      channels = std::max<int>(channels, levels_call.call.channels);
      limit = limit.capped(limit_for(work).count);
    }
    const Kernel kernel = works.size() == 1 ? kernels_[works[0].call.signature] : any_kernel_;
    const Blocks blocks = spread_blocks(channels, limit);
    arguments.has_spare_block = blocks.count > channels;
    launcher.launch({kernel, blocks.count, std::min(blocks.warps, kLevelsWarps), &arguments, blocks.may_overlap()});
  }

  /// Under the call's own cap, or the profile's.
  Blocks limit_for(const Work& work) const {
    const TuningQuery query{work.call.signature.kind, work.call.bytes(), false, work.max_blocks};
    return resources_.plan.limit.capped(resources_.overrides.applied_to(query).max_blocks);
  }

  int channels_for(const Work& work) const {
    const int channels =
        plan_.channels_for(plan_.chunking(work.call.signature.kind, work.call.bytes()), work.call.bytes());
    return std::min(channels, limit_for(work).count);
  }

  std::vector<Work> as_transfers(const Work& work) const {
    const Call& call = work.call;
    const std::uint64_t bytes = call.signature.bytes;
    const Type type = call.signature.type;
    const int rank = resources_.control.rank();
    const auto goes = [&call](int from, int to) {
      const Signature& whole = call.signature;
      return (!from_root(whole.kind) || from == whole.peer) && (!to_root(whole.kind) || to == whole.peer);
    };
    std::vector<Work> transfers;
    for (int peer = 0; peer < resources_.control.size(); ++peer) {
      if (goes(rank, peer))
        transfers.push_back(
            {{call.send + peer * call.send_stride(), nullptr, {bytes, peer, Kind::Send, type}}, work.max_blocks});
      if (goes(peer, rank))
        transfers.push_back(
            {{nullptr, call.recv + peer * call.recv_stride(), {bytes, peer, Kind::Recv, type}}, work.max_blocks});
    }
    return transfers;
  }

  Resources& resources_;
  const LevelsPlan& plan_;
  Rings& rings_;
  TreeCollectives trees_;
  KernelFamily kernels_;
  Kernel any_kernel_;
  const HierarchyView* view_;
};

static_assert(sizeof(LevelsArguments) <= 4096);

}  // namespace

std::unique_ptr<Collectives> make_level_collectives(Resources& resources, Rings& rings) {
  return std::make_unique<LevelCollectives>(resources, rings);
}

}  // namespace tutti
