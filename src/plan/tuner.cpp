#include "plan/tuner.hpp"

#include "base/error.hpp"
#include "base/settings_table.hpp"
#include "protocols/names.hpp"

namespace tutti {
namespace {

/// Saving a launch's latency would gain a longer call little.
constexpr double kBriefMicroseconds = 30;
/// Packets for a buffer of this size are little enough work that two blocks can share a multiprocessor.
constexpr std::int64_t kLightBytes = 512 << 10;

}  // namespace

void check_algorithm_name(std::string_view wish) {
  std::string names;
  for (const Algorithm& algorithm : kAlgorithms) {
    if (!algorithm.is_tunable) continue;
    if (wish.empty() || algorithm.answers_to(wish)) return;
    names += text("{}, ", algorithm.name);
  }
  reject_setting(
      text("TUTTI_ALGO={} names no algorithm. Allowed: {}or the protocol or the shape alone", quote(wish), names));
}

Tuner::Tuner(const Cliques& cliques, const CostModel& costs, int uncrowded_blocks, std::string_view wish)
    : cliques_(cliques), costs_(costs), uncrowded_blocks_(uncrowded_blocks) {
  for (std::size_t i = 0; i < kAlgorithms.size(); ++i) wished_[i] = kAlgorithms[i].answers_to(wish);
}

Plan Tuner::choose(const PlanRequest& request, const Algorithm* preferred) const {
  std::optional<Plan> best;
  std::tuple<bool, bool, bool, bool, double> best_merit;
  for (std::size_t i = 0; i < kAlgorithms.size(); ++i) {
    std::optional<Plan> plan = offer_plan(kAlgorithms[i], request, cliques_);
    if (!plan) continue;
    plan->algorithm = &kAlgorithms[i];
    plan->microseconds = costs_.predict(plan->load, cliques_.ranks(), plan->blocks.may_overlap());
    const std::tuple merit(wished_[i], plan->is_eager, !wished_[i] && plan->algorithm == preferred,
                           !plan->uses_copy_engines, -plan->microseconds);
    if (best && merit <= best_merit) continue;
    best = plan;
    best_merit = merit;
  }
  if (!best) fail(ncclInternalError, "no algorithm serves {} of {} bytes", name_of(request.kind), request.bytes);
  apply_launch_policy(*best, request);
  return *best;
}

/// Any launch of few enough blocks may start early (see Blocks). This says which let the next one do so, and which
/// collectives share a launch.
///
/// Blocks that start early go wherever there is room. If that is beside another's, the two still share their
/// multiprocessor once the rest have emptied, which can cost more than the early start saved.
void Tuner::apply_launch_policy(Plan& plan, const PlanRequest& request) const {
  const bool is_brief = plan.microseconds - plan.load.network_hops * costs_.network.semaphore < kBriefMicroseconds;
  const int shards = Tiling::shards(request.kind, cliques_.ranks());
  const bool is_light = uses_packets(plan.protocol) && request.bytes <= kLightBytes / shards;
  plan.triggers_early = plan.hears_from_all && is_brief && plan.blocks.may_overlap() &&
                        (plan.blocks.count <= uncrowded_blocks_ || is_light);
  if (is_collective(request.kind) && !is_brief) plan.enqueue_together = nullptr;
}

}  // namespace tutti
