#include "comm/tree_collectives.hpp"

#include <algorithm>

#include "algos/combine.hpp"

namespace tutti {
namespace {

Channel connect_mailbox(Resources& resources, int level, int peer, int here, int there) {
  if (!resources.topology.is_neighbour(peer))
    return resources.remote->connector(peer, resources.remote->mailbox_offsets(level, here),
                                       resources.remote->mailbox_offsets(level, there));
  const MemoryPlan& plan = resources.plan;
  const auto offsets = [&](int other) -> Resources::Offsets {
    return {plan.shared.eager + plan.mailboxes.offset(level, other),
            plan.shared.mailbox_semaphores + MailboxPlan::first_semaphore(level, other) * sizeof(std::uint64_t)};
  };
  return resources.neighbour_connector(peer, offsets(here), offsets(there));
}

}  // namespace

/// One rank's launches for one call. The first of them logs it.
class TreeCollectives::Steps {
 public:
  Steps(const TreeCollectives& owner, const RootedTree& tree, const Work& work, Launcher& launcher)
      : owner_(owner), resources_(owner.resources_), tree_(tree), work_(work), call_(work.call), launcher_(launcher) {}

  void broadcast() {
    if (tree_.parent)
      step([&](TransferLaunch& launch) { post(launch, *tree_.parent, Direction::Receive, call_.recv); });
    const std::byte* const data = tree_.parent ? call_.recv : call_.send;
    step([&](TransferLaunch& launch) {
      for (const RootedTree::Child& child : tree_.children) post(launch, child.place, Direction::Send, data);
      launch.add_copy(call_.recv, data, call_.bytes());
    });
  }

  void reduce() {
    const auto room_for = [&](RootedTree::Place place) {
      return parts() + resources_.plan.mailboxes.part_offset(place.level, place.member);
    };
    step([&](TransferLaunch& launch) {
      for (const RootedTree::Child& child : tree_.children)
        for (const RootedTree::Part& part : child.parts)
          post(launch, child.place, Direction::Receive, room_for(part.place));
    });

    // This rank's own place at level 0 holds no other part, so its running result goes there.
    std::byte* const result =
        room_for({0, tree_.combines.empty() ? tree_.given[0].place.member : tree_.combines[0].rank});
    const std::byte* own = call_.signature.op == Op::PreMulSum ? premultiply(result) : call_.send;
    for (int level = 0; level < std::ssize(tree_.combines); ++level) {
      const Clique clique = tree_.combines[level];
      const Stage stage{level == 0, level == resources_.hierarchy.levels() - 1};
      CombineKernel::Arguments arguments{resources_.context(), call_, {}, clique.ranks, stage};
      for (int member = 0; member < clique.ranks; ++member)
        arguments.inputs[member] = member == clique.rank ? own : room_for({level, member});
      own = arguments.call.recv = stage.last ? call_.recv : result;
      run(owner_.combine_kernel_, &arguments);
    }

    step([&](TransferLaunch& launch) {
      for (std::size_t i = 0; tree_.parent && i < tree_.given.size(); ++i)
        post(launch, *tree_.parent, Direction::Send, i == 0 ? own : room_for(tree_.given[i].place));
    });
  }

  void gather() {
    step([&](TransferLaunch& launch) {
      exchange_with_children(launch, Direction::Receive, call_.recv);
      if (!tree_.children.empty()) launch.add_copy(own_shard(call_.recv), call_.send, call_.bytes());
    });
    step([&](TransferLaunch& launch) {
      exchange_with_parent(launch, Direction::Send, call_.send);
      each_run_to_reorder([&](std::int64_t by_rank, std::int64_t by_position, std::int64_t bytes) {
        launch.add_copy(call_.recv + by_rank, parts() + by_position, bytes);
      });
    });
  }

  void scatter() {
    step([&](TransferLaunch& launch) {
      exchange_with_parent(launch, Direction::Receive, call_.recv);
      each_run_to_reorder([&](std::int64_t by_rank, std::int64_t by_position, std::int64_t bytes) {
        launch.add_copy(parts() + by_position, call_.send + by_rank, bytes);
      });
    });
    step([&](TransferLaunch& launch) {
      exchange_with_children(launch, Direction::Send, call_.send);
      if (!tree_.children.empty()) launch.add_copy(call_.recv, own_shard(call_.send), call_.bytes());
    });
  }

 private:
  template <class Fill>
  void step(const Fill& fill) {
    TransferLaunch launch(owner_.rings_, work_.max_blocks);
    fill(launch);
    if (launch.empty()) return;
    if (!std::exchange(logged_, true)) launch.log(call_.signature);
    launch.launch(launcher_);
  }

  /// Adds a message of `shards` times the call's size.
  void post(TransferLaunch& launch, RootedTree::Place peer, Direction direction, const std::byte* data,
            int shards = 1) const {
    P2pQueue mailbox = owner_.mailboxes_.at(peer);
    mailbox.direction = direction;
    if (direction == Direction::Receive) mailbox.cursors += MailboxPlan::kChannels;
    const std::int64_t bytes = shards * call_.bytes();
    launch.add(mailbox,
               {.data = const_cast<std::byte*>(data), .bytes = bytes, .piece_bytes = MailboxPlan::piece_bytes(bytes)});
  }

  void run(Kernel kernel, const void* arguments) const {
    const Blocks limit = resources_.plan.limit.capped(work_.max_blocks);
    const int rows = static_cast<int>(divide_up(call_.bytes(), kRowBytes));
    launcher_.launch({kernel, std::min(divide_up(rows, limit.warps), limit.count), limit.warps, arguments, true});
  }

  const std::byte* premultiply(std::byte* product) const {
    Call copy = call_;
    copy.recv = product;
    run(owner_.premultiply_kernel_, &copy);
    return product;
  }

  std::byte* parts() const { return resources_.workspace->at(resources_.plan.local.tree_parts); }

  // A gather's or a scatter's shards travel in the order of their positions. `whole` is the root's buffer for them all.

  std::byte* shard_at(int position, const std::byte* whole) const {
    return (!tree_.parent && owner_.in_rank_order_ ? const_cast<std::byte*>(whole) : parts()) +
           position * call_.bytes();
  }

  std::byte* own_shard(const std::byte* whole) const {
    return shard_at(resources_.hierarchy.position(resources_.control.rank()), whole);
  }

  void exchange_with_children(TransferLaunch& launch, Direction direction, const std::byte* whole) const {
    for (const RootedTree::Child& child : tree_.children)
      for (const RootedTree::Part& part : child.parts)
        post(launch, child.place, direction, shard_at(part.below.begin, whole), part.below.size());
  }

  /// A rank without children has only its `own` shard, which needs no copy.
  void exchange_with_parent(TransferLaunch& launch, Direction direction, const std::byte* own) const {
    if (!tree_.parent) return;
    for (const RootedTree::Part& part : tree_.given)
      post(launch, *tree_.parent, direction, tree_.children.empty() ? own : shard_at(part.below.begin, nullptr),
           part.below.size());
  }

  /// At a root whose ranks are not in the order of their positions, calls `visit` with the offsets and the size of each
  /// run of shards that is in order.
  template <class Visit>
  void each_run_to_reorder(const Visit& visit) const {
    if (tree_.parent || owner_.in_rank_order_) return;
    const std::vector<std::int32_t>& rank_at = resources_.hierarchy.rank_at();
    for (int first = 0, end = 1; first < std::ssize(rank_at); first = end++) {
      while (end < std::ssize(rank_at) && rank_at[end] == rank_at[end - 1] + 1) ++end;
      visit(rank_at[first] * call_.bytes(), first * call_.bytes(), (end - first) * call_.bytes());
    }
  }

  const TreeCollectives& owner_;
  const Resources& resources_;
  const RootedTree& tree_;
  const Work& work_;
  const Call& call_;
  Launcher& launcher_;
  bool logged_ = false;
};

TreeCollectives::TreeCollectives(Resources& resources, const Rings& rings)
    : resources_(resources),
      rings_(rings),
      combine_kernel_(resources.device.kernel(solo_module, "combine")),
      premultiply_kernel_(resources.device.kernel(solo_module, "solo")),
      in_rank_order_(std::ranges::is_sorted(resources.hierarchy.rank_at())) {
  auto* const cursors = resources.workspace->at<Cursor>(resources.plan.local.mailbox_cursors);
  const std::vector<Hierarchy::Members> cliques = resources.hierarchy.cliques_of(resources.control.rank());
  for (int level = 0; level < std::ssize(cliques); ++level) {
    const Clique clique{cliques[level].index, static_cast<int>(cliques[level].members.size())};
    for (int other = 0; other < clique.ranks - 1; ++other) {
      const int member = clique.rank_of(other), place_there = Clique{member, clique.ranks}.other_of(clique.rank);
      mailboxes_[{level, member}] = {
          .connector = connect_mailbox(resources, level, cliques[level].members[member].rank, other, place_there),
          .cursors = cursors + std::ptrdiff_t{2} * MailboxPlan::number(level, other) * MailboxPlan::kChannels,
          .shape = resources.plan.mailboxes.shape(level)};
    }
  }
}

void TreeCollectives::launch(const Work& work, Launcher& launcher) {
  const Signature& call = work.call.signature;
  const auto tree = trees_.try_emplace(call.peer, resources_.hierarchy, resources_.control.rank(), call.peer).first;
  Steps steps(*this, tree->second, work, launcher);
  if (call.kind == Kind::Broadcast) return steps.broadcast();
  if (call.kind == Kind::Reduce) return steps.reduce();
  if (call.kind == Kind::Gather) return steps.gather();
  steps.scatter();
}

/// For the root of an even hierarchy, so that all ranks give the same answer.
Estimate TreeCollectives::estimate(const Work& work) const {
  const std::int64_t bytes = work.call.bytes();
  const auto channels = static_cast<int>(divide_up(bytes, MailboxPlan::piece_bytes(bytes)));
  double microseconds = 0;
  int children = 0;
  for (int level = 0; level < resources_.hierarchy.levels(); ++level) {
    const LinkCosts& costs =
        costs_of(level > 0 && resources_.remote ? resources_.network_link() : resources_.neighbour_link());
    const int others = resources_.hierarchy.widest(level) - 1;
    if (others > 0)
      microseconds += costs.launch + costs.semaphore + static_cast<double>(others * bytes) / costs.link_rate;
    children += others;
  }
  return {"tree", spread_warps(children * channels, resources_.plan.limit.capped(work.max_blocks)).count, microseconds};
}

}  // namespace tutti
