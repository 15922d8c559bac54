// Eager rooted collectives over any links: sends and receives through mailboxes, along a RootedTree.
#include "algos/copy.hpp"
#include "algos/levels/plan.hpp"
#include "algos/pairs/transfer_launch.hpp"
#include "algos/tree/combine.hpp"

namespace tutti {
namespace {

/// One rank's launches for one call. The first of them logs it.
class Steps {
 public:
  Steps(const Work& work, Connections& connections, Launcher& launcher)
      : connections_(connections),
        resources_(connections.resources),
        tree_(connections.mailboxes.tree(work.call.signature.peer)),
        work_(work),
        call_(work.call),
        launcher_(launcher) {}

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
      run(combine_kernel, &arguments);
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
    TransferLaunch launch(connections_, work_.max_blocks);
    fill(launch);
    if (launch.empty()) return;
    if (!std::exchange(logged_, true)) launch.log(call_.signature);
    launch.launch(launcher_);
  }

  /// Adds a message of `shards` times the call's size.
  void post(TransferLaunch& launch, RootedTree::Place peer, Direction direction, const std::byte* data,
            int shards = 1) const {
    const std::int64_t bytes = shards * call_.bytes();
    launch.add(connections_.mailboxes.queue(peer, direction),
               {.data = const_cast<std::byte*>(data),
                .bytes = bytes,
                .piece_bytes = resources_.plan.mailboxes.piece_bytes(bytes)});
  }

  void run(Kernel kernel, const void* arguments) const {
    const Blocks limit = resources_.plan.limit.capped(work_.max_blocks);
    const int rows = static_cast<int>(divide_up(call_.bytes(), kRowBytes));
    limit.capped(divide_up(rows, limit.warps)).launch(launcher_, kernel, arguments);
  }

  const std::byte* premultiply(std::byte* product) const {
    Call copy = call_;
    copy.recv = product;
    run(copy_kernel, &copy);
    return product;
  }

  std::byte* parts() const { return resources_.workspace->at(resources_.plan.local.tree_parts); }

  // A gather's or a scatter's shards travel in the order of their positions. `whole` is the root's buffer for them all.

  std::byte* shard_at(int position, const std::byte* whole) const {
    return (!tree_.parent && resources_.hierarchy.is_in_rank_order() ? const_cast<std::byte*>(whole) : parts()) +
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
    if (tree_.parent || resources_.hierarchy.is_in_rank_order()) return;
    const std::vector<std::int32_t>& rank_at = resources_.hierarchy.rank_at();
    for (int first = 0, end = 1; first < std::ssize(rank_at); first = end++) {
      while (end < std::ssize(rank_at) && rank_at[end] == rank_at[end - 1] + 1) ++end;
      visit(rank_at[first] * call_.bytes(), first * call_.bytes(), (end - first) * call_.bytes());
    }
  }

  const Connections& connections_;
  const Resources& resources_;
  const RootedTree& tree_;
  const Work& work_;
  const Call& call_;
  Launcher& launcher_;
  bool logged_ = false;
};

void enqueue(std::span<const PlannedCall> calls, Connections& connections, Launcher& launcher) {
  const Kind kind = calls[0].work.call.signature.kind;
  Steps steps(calls[0].work, connections, launcher);
  if (kind == Kind::Broadcast) return steps.broadcast();
  if (kind == Kind::Reduce) return steps.reduce();
  if (kind == Kind::Gather) return steps.gather();
  steps.scatter();
}

}  // namespace

/// The figures are for the root of an even hierarchy, so that all ranks give the same answer.
std::optional<Plan> plan_tree(const PlanRequest& request, const Cliques& cliques) {
  const bool applies =
      cliques.memory.has_levels ? !has_shards(request.kind) || is_worth_relaying(request, cliques) : !cliques.lines;
  if (!is_eager(request.kind, request.bytes) || cliques.ranks() == 1 || !applies) return {};

  Load load{.launches = 0};
  int children = 0;
  for (int level = 0; level < cliques.hierarchy.levels(); ++level) {
    const int others = cliques.hierarchy.widest(level) - 1;
    const bool is_remote = level > 0 && cliques.hosts > 1;
    if (others == 0) continue;
    ++load.launches;
    ++(is_remote ? load.network_hops : load.semaphore_hops);
    (is_remote ? load.network_bytes : load.link_bytes) += static_cast<double>(others * request.bytes);
    children += others;
  }
  const auto channels = static_cast<int>(divide_up(request.bytes, cliques.memory.mailboxes.piece_bytes(request.bytes)));
  const Blocks blocks = spread_warps(children * channels, cliques.memory.limit.capped(request.max_blocks));
  return Plan{.enqueue = enqueue, .blocks = blocks, .load = load, .is_eager = true};
}

}  // namespace tutti
