// An all-to-all of small shards between equal hosts, in two steps of sends and receives. A rank first collects what its
// host has for its *rail*, the ranks in the same place on every host. It then sends each of those one message. With 8
// ranks a host that takes an eighth of the messages and connections, and none of them crosses between rails.
#include "algos/pairs/transfer_launch.hpp"

namespace tutti {
namespace {

constexpr std::int64_t kLargestShard = 32 << 10;

/// Between two hosts on the test GPU, shards of 2 KiB lost more than the 3 messages that they saved.
constexpr std::int64_t kShardWorthAMessage = 512;

/// One rank's transfers. In between, its rail's shards lie by host, then by sender.
class Steps {
 public:
  Steps(const Call& call, const Resources& resources)
      : call_(call),
        ranks_(resources.control.size()),
        width_(resources.hierarchy.widest(0)),
        place_(resources.control.rank() % width_),
        first_in_host_(resources.control.rank() - place_),
        collected_(resources.workspace->at(resources.plan.local.tree_parts)) {}

  std::vector<Call> within_host() const {
    std::vector<Call> transfers;
    for (int shard = 0; shard < ranks_; ++shard)
      exchange(transfers, first_in_host_ + shard % width_, call_.send, collected_, shard, 1);
    return transfers;
  }

  std::vector<Call> along_rail() const {
    std::vector<Call> transfers;
    for (int first = 0; first < ranks_; first += width_)
      exchange(transfers, first + place_, collected_, call_.recv, first, width_);
    return transfers;
  }

 private:
  /// Sends `peer` some shards of `from`, and receives the same ones of `to`.
  void exchange(std::vector<Call>& transfers, int peer, const std::byte* from, std::byte* to, int first,
                int shards) const {
    const std::int64_t at = first * call_.bytes();
    const std::uint64_t bytes = shards * call_.signature.bytes;
    transfers.push_back({from + at, nullptr, {bytes, peer, Kind::Send}});
    transfers.push_back({nullptr, to + at, {bytes, peer, Kind::Recv}});
  }

  const Call& call_;
  int ranks_;
  int width_;
  int place_;
  int first_in_host_;
  std::byte* collected_;
};

void connect(std::span<const PlannedCall> calls, Connections& connections) {
  connect_transfers(connections, Steps(calls[0].work.call, connections.resources).along_rail(), RingSet::Collectives);
}

void enqueue(std::span<const PlannedCall> calls, Connections& connections, Launcher& launcher) {
  const Steps steps(calls[0].work.call, connections.resources);
  const int blocks = calls[0].plan.blocks.count;
  TransferLaunch first(connections, steps.within_host(), RingSet::Collectives, blocks);
  first.log(calls[0].work.call.signature);
  first.launch(launcher);
  TransferLaunch(connections, steps.along_rail(), RingSet::Collectives, blocks).launch(launcher);
}

}  // namespace

std::optional<Plan> plan_rails(const PlanRequest& request, const Cliques& cliques) {
  const Hierarchy& hierarchy = cliques.hierarchy;
  const MemoryPlan& memory = cliques.memory;
  const int ranks = cliques.ranks(), hosts = cliques.hosts, width = hierarchy.widest(0);
  const bool has_rails =
      hosts > 1 && width > 1 && hierarchy.cliques(0) == hosts && ranks == hosts * width && hierarchy.is_in_rank_order();
  const bool fits = request.bytes <= kLargestShard &&
                    std::cmp_less_equal(ranks * request.bytes, memory.mailboxes.parts_bytes()) &&
                    2 * ranks <= kMaxTransfersPerGroup && memory.network_rings.count(RingSet::Collectives) >= ranks - 1;
  if (request.kind != Kind::AllToAll || !has_rails || !fits) return {};

  const auto bytes = static_cast<double>(request.bytes);
  const std::int64_t messages = hosts - 1 + request.bytes / kShardWorthAMessage;
  const Blocks blocks = memory.limit.capped(request.max_blocks);
  return Plan{.enqueue = enqueue,
              .prepare = connect,
              .blocks = blocks,
              .load = {.packet_hops = hosts,  // A warp moves its neighbour's shards one after another.
                       .network_hops = 1,
                       .launches = 2,
                       .blocks = blocks.count,
                       .link_bytes = bytes * (ranks - hosts),
                       .network_bytes = bytes * (ranks - width),
                       .network_messages = static_cast<double>(messages),
                       .block_bytes = 2 * bytes * ranks}};
}

}  // namespace tutti
