#include "plan/planner.hpp"

#include "algos/copy_engine/transfers.hpp"
#include "algos/pairs/transfer_launch.hpp"

namespace tutti {
namespace {

/// Up to here a kernel's whole call is about as short as the copy engines' barriers alone.
constexpr std::int64_t kLargestCopyByKernel = 128 << 10;

/// What may differ from host to host.
struct HostLinks {
  CostModel costs;
  bool lines;
};

const LinkCosts& slower(const LinkCosts& a, const LinkCosts& b) {
  return std::pair(b.semaphore, -b.link_rate) > std::pair(a.semaphore, -a.link_rate) ? b : a;
}

/// Collective. Every host plans as the slowest would.
HostLinks agree_on_links(Resources& resources, const Fault& fault) {
  const LinkCosts in_host = costs_of(resources.neighbour_link());
  const HostLinks own{{in_host, resources.remote ? costs_of(resources.network_link()) : in_host,
                       resources.device.info().backend == Backend::Host},
                      resources.lines};
  if (resources.topology.hosts == 1) return own;
  std::optional<HostLinks> agreed;
  for (const Bytes& bytes : resources.control.all_gather(to_bytes(own), fault)) {
    const auto theirs = from_bytes<HostLinks>(bytes);
    if (!agreed) agreed = theirs;
    agreed->costs.in_host = slower(agreed->costs.in_host, theirs.costs.in_host);
    agreed->costs.network = slower(agreed->costs.network, theirs.costs.network);
    agreed->lines &= theirs.lines;
  }
  return agreed.value_or(own);
}

Tuner make_tuner(Resources& resources, CopyEngines copy_engines, const Fault& fault) {
  const auto [costs, lines] = agree_on_links(resources, fault);
  const Topology& topology = resources.topology;
  const int hubs = costs.on_cpu || resources.plan.has_levels ? 0 : resources.memory.links().most_hubs();
  return {{resources.hierarchy, resources.plan, topology.hosts, lines, resources.multicast_uses(), hubs,
           copy_engines != CopyEngines::Unavailable, hubs > 0 && resources.memory.place() == Place::Host},
          costs,
          topology.max_uncrowded_blocks,
          topology.algorithm};
}

/// Calls `visit` with each run of calls that share a launch, and with each other call alone.
template <class Visit>
void each_launch(std::span<const PlannedCall> calls, const Visit& visit) {
  while (!calls.empty()) {
    const Plan::Enqueue together = calls[0].plan.enqueue_together;
    std::size_t count = 1;
    while (together != nullptr && count < calls.size() && calls[count].plan.enqueue_together == together) ++count;
    visit(calls.first(count));
    calls = calls.subspan(count);
  }
}

}  // namespace

Planner::Planner(Resources& resources, const Settings& settings, Fault& fault)
    : copy_engines_(agree_on_copy_engines(resources, settings, fault)),
      tuner_(make_tuner(resources, copy_engines_, fault)),
      overrides_(resources, settings.profile, fault),
      connections_(resources, tuner_.cliques().lines, fault) {}

Plan Planner::plan(const Work& work, Buffers buffers, bool in_multicast) const {
  static constexpr const Algorithm* kDirect = algorithm_named("direct");
  static constexpr const Algorithm* kCopyEngine = algorithm_named("copy-engine");
  const Signature& call = work.call.signature;
  PlanRequest request{call.kind, work.call.bytes(), buffers != Buffers::Plain, work.max_blocks,
                      !is_collective(call.kind) && !connections_.resources.topology.is_neighbour(call.peer)};
  request.in_multicast = in_multicast;
  request.is_float_sum =
      call.op == Op::Sum && (call.type == Type::F32 || call.type == Type::F16 || call.type == Type::Bf16);
  // A profile's cap on blocks would leave an eager call fewer buffers.
  const Overrides::Choice wanted = is_eager(call.kind, request.bytes) ? Overrides::Choice{} : overrides_.find(request);
  if (wanted.max_blocks > 0 && (request.max_blocks == 0 || wanted.max_blocks < request.max_blocks))
    request.max_blocks = wanted.max_blocks;
  const StagedLayout& layout = tuner_.cliques().memory.staged;
  const bool prefers_direct = buffers == Buffers::InPool && layout.upper_channels() == layout.channels();
  if (prefers_direct) return tuner_.choose(request, kDirect);
  const bool prefers_engines =
      copy_engines_ == CopyEngines::Preferred && !wanted.algorithm && request.bytes > kLargestCopyByKernel;
  return tuner_.choose(request, prefers_engines ? kCopyEngine : wanted.algorithm);
}

void Planner::offer_to_engines(std::span<PlannedCall> transfers) const {
  tutti::offer_to_engines(transfers, connections_);
}

void Planner::prepare(std::span<const PlannedCall> calls) {
  each_launch(calls, [&](std::span<const PlannedCall> run) {
    if (run[0].plan.prepare != nullptr) run[0].plan.prepare(run, connections_);
  });
}

void Planner::enqueue(std::span<const PlannedCall> calls, Launcher& launcher) {
  each_launch(calls, [&](std::span<const PlannedCall> run) {
    (run.size() == 1 ? run[0].plan.enqueue : run[0].plan.enqueue_together)(run, connections_, launcher);
  });
}

void Planner::enqueue_side_by_side(std::span<const PlannedCall> collectives, std::span<const PlannedCall> transfers,
                                   bool keeps_moving, Launcher& launcher) {
  TransferLaunch beside(connections_, calls_of(transfers), RingSet::Sends);
  beside.start(launcher, keeps_moving);
  enqueue(collectives, launcher);
  beside.finish(launcher);
}

}  // namespace tutti
