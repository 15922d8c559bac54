// Collectives for ranks that form several groups: more than 8 of them, or more than one host.
#include "algos/levels.hpp"
#include "comm/collectives.hpp"
#include "comm/tree_collectives.hpp"

namespace tutti {
namespace {

StagedMesh connect_level(Fabric& fabric, int height, const Hierarchy::Group& group) {
  const MemoryPlan& plan = fabric.plan;
  StagedMesh mesh{.rounds = fabric.workspace->at<std::uint64_t>(plan.local.staged_rounds) +
                            std::ptrdiff_t{height} * plan.limit.count,
                  .slot_bytes = static_cast<std::uint32_t>(plan.ladder->slot_bytes(height))};
  const int members = static_cast<int>(group.members.size()), our_set = height * kMaxPeers + group.index;
  for (int member = 0; member < members; ++member) {
    if (member == group.index) continue;
    const std::size_t box = plan.ladder->box_offset(height, Seating{group.index, members}.other_of(member));
    const std::size_t our_box = plan.ladder->box_offset(height, Seating{member, members}.other_of(group.index));
    const int rank = group.members[member].rank, set = height * kMaxPeers + member;
    mesh.channel[member] =
        fabric.topology.is_neighbour(rank)
            ? fabric.neighbour_channel(rank, fabric.staged_berth(box, set), fabric.staged_berth(our_box, our_set))
            : fabric.remote->channel(rank, fabric.remote->level_berth(box, set),
                                     fabric.remote->level_berth(our_box, our_set));
  }
  return mesh;
}

const Ladder* upload_ladder(Fabric& fabric) {
  const MemoryPlan& plan = fabric.plan;
  const Hierarchy& hierarchy = fabric.hierarchy;
  const std::vector<Hierarchy::Group> groups = hierarchy.groups_of(fabric.control.rank());
  auto* const rank_at = fabric.workspace->at<std::int32_t>(plan.local.rank_at);
  Ladder ladder = hierarchy.ladder_of(fabric.control.rank());
  ladder.rank_at = rank_at;
  ladder.workspace = fabric.workspace->at(plan.local.chunks);
  ladder.chunk_bytes = plan.ladder->chunk_bytes();
  for (int height = 0; height < ladder.levels; ++height)
    ladder.level[height].mesh = connect_level(fabric, height, groups[height]);
  auto* const uploaded = fabric.workspace->at<Ladder>(plan.local.ladder);
  fabric.device.copy(uploaded, &ladder, sizeof ladder);
  fabric.device.copy(rank_at, hierarchy.rank_at().data(), hierarchy.ranks() * sizeof *rank_at);
  return uploaded;
}

class LevelCollectives : public Collectives {
 public:
  LevelCollectives(Fabric& fabric, Rings& rings)
      : fabric_(fabric),
        plan_(*fabric.plan.ladder),
        rings_(rings),
        trees_(fabric, rings),
        kernels_(fabric.device, levels_module, "levels"),
        any_kernel_(fabric.device.kernel(levels_module, "levels_any_any")),
        ladder_(upload_ladder(fabric)) {}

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
        const std::size_t most = is_small(works[0]) ? std::min<std::size_t>(works.size(), kMaxClimbs) : 1;
        while (count < most && is_small(works[count])) ++count;
        climb(works.first(count), launcher);
      }
      works = works.subspan(count);
    }
  }

  Estimate estimate(const Work& work) const override {
    const Kind kind = work.call.signature.kind;
    const double bytes =
        static_cast<double>(work.call.bytes()) * (scatters(kind) || gathers(kind) ? fabric_.control.size() : 1);
    const LinkCosts& near = costs_of(fabric_.neighbour_link());
    const LinkCosts& far = fabric_.remote ? costs_of(fabric_.network_link()) : near;
    if (goes_by_pairs(work))
      return {"pairs", fabric_.plan.limit.capped(work.max_blocks).count,
              far.launch + far.semaphore + bytes / far.link_rate};
    if (goes_by_tree(work)) return trees_.estimate(work);

    const int chunk = static_cast<int>(std::clamp<double>(bytes, 1, plan_.chunk_bytes()));
    const LadderPlan::Traffic traffic = plan_.all_reduce_traffic(chunk);
    double microseconds = far.launch + traffic.steps * far.semaphore;
    for (std::size_t level = 0; level < traffic.sent.size(); ++level)
      microseconds += bytes / chunk * static_cast<double>(traffic.sent[level]) / (level == 0 ? near : far).link_rate;
    return {"levels", spread_blocks(lanes_for(work), limit_for(work)).count, microseconds};
  }

 private:
  bool goes_by_pairs(const Work& work) const { return !plan_.carries(work.call.signature.kind, work.call.bytes()); }
  bool goes_by_tree(const Work& work) const { return is_eager(work.call.signature.kind, work.call.bytes()); }

  /// Calls of several lanes each keep a launch of their own. In a shared one, the first block could wait in a later
  /// call for a peer that launches them one by one, and keep out the blocks that the peer needs for the earlier.
  bool is_small(const Work& work) const {
    constexpr std::int64_t kSmallBytes = 256 << 10;
    return work.call.bytes() <= kSmallBytes && !goes_by_pairs(work) && !goes_by_tree(work) && lanes_for(work) == 1;
  }

  void climb(std::span<const Work> works, Launcher& launcher) const {
    LevelsArguments arguments{fabric_.context(), ladder_, fabric_.proxy_queue()};
    Blocks limit = fabric_.plan.limit;
    int lanes = 1;
    for (const Work& work : works) {
      const Signature& signature = work.call.signature;
      Climb& climb = arguments.climbs[arguments.count++];
      climb = {work.call, plan_.chunking(signature.kind, work.call.bytes()),
               fabric_.hierarchy.position(signature.peer)};
      climb.call.lanes = static_cast<std::uint16_t>(lanes_for(work));
      lanes = std::max<int>(lanes, climb.call.lanes);
      limit = limit.capped(limit_for(work).count);
    }
    const Kernel kernel = works.size() == 1 ? kernels_[works[0].call.signature] : any_kernel_;
    const Blocks blocks = spread_blocks(lanes, limit);
    arguments.has_spare_block = blocks.count > lanes;
    launcher.launch({kernel, blocks.count, std::min(blocks.warps, kLevelsWarps), &arguments, blocks.may_overlap()});
  }

  /// Under the call's own cap, or the profile's.
  Blocks limit_for(const Work& work) const {
    const Question question{work.call.signature.kind, work.call.bytes(), false, work.max_blocks};
    return fabric_.plan.limit.capped(fabric_.advice.applied_to(question).max_blocks);
  }

  int lanes_for(const Work& work) const {
    const int lanes = plan_.lanes_for(plan_.chunking(work.call.signature.kind, work.call.bytes()), work.call.bytes());
    return std::min(lanes, limit_for(work).count);
  }

  std::vector<Work> as_transfers(const Work& work) const {
    const Call& call = work.call;
    const std::uint64_t bytes = call.signature.bytes;
    const Type type = call.signature.type;
    const int rank = fabric_.control.rank();
    const auto goes = [&call](int from, int to) {
      const Signature& whole = call.signature;
      return (!from_root(whole.kind) || from == whole.peer) && (!to_root(whole.kind) || to == whole.peer);
    };
    std::vector<Work> transfers;
    for (int peer = 0; peer < fabric_.control.size(); ++peer) {
      if (goes(rank, peer))
        transfers.push_back(
            {{call.send + peer * call.send_stride(), nullptr, {bytes, peer, Kind::Send, type}}, work.max_blocks});
      if (goes(peer, rank))
        transfers.push_back(
            {{nullptr, call.recv + peer * call.recv_stride(), {bytes, peer, Kind::Recv, type}}, work.max_blocks});
    }
    return transfers;
  }

  Fabric& fabric_;
  const LadderPlan& plan_;
  Rings& rings_;
  TreeCollectives trees_;
  KernelFamily kernels_;
  Kernel any_kernel_;
  const Ladder* ladder_;
};

static_assert(sizeof(LevelsArguments) <= 4096);

}  // namespace

std::unique_ptr<Collectives> make_level_collectives(Fabric& fabric, Rings& rings) {
  return std::make_unique<LevelCollectives>(fabric, rings);
}

}  // namespace tutti
