#include "algos/clique_plan.hpp"
#include "transport/memory/multicast_probe.hpp"
#include "transport/memory/probe_kernel.hpp"

namespace tutti {

// clang-format off
#define TUTTI_DECLARE_OWN(id, ...) std::optional<Plan> plan_##id(const PlanRequest& request, const Cliques& cliques);
#define TUTTI_DECLARE_OVER(X, id, ...) \
  extern const KernelVariant id##_ranks2_kernel[], id##_ranks4_kernel[], id##_ranks8_kernel[], id##_kernel[];
TUTTI_ALGORITHMS(TUTTI_DECLARE_OWN, TUTTI_DECLARE_OVER, )

#define TUTTI_OWN_PLANNER(id, ...) plan_##id,
#define TUTTI_OVER_PLANNER(X, id, name, Class, protocol, ...) \
  +[](const PlanRequest& request, const Cliques& cliques) { \
    const KernelsBySize kernels{id##_ranks2_kernel, id##_ranks4_kernel, id##_ranks8_kernel, id##_kernel}; \
    return plan_over<Class>(ProtocolKind::protocol, kernels, request, cliques); \
  },
// clang-format on

std::optional<Plan> offer_plan(const Algorithm& algorithm, const PlanRequest& request, const Cliques& cliques) {
  static constexpr std::array kPlanners{TUTTI_ALGORITHMS(TUTTI_OWN_PLANNER, TUTTI_OVER_PLANNER, )};
  return kPlanners.at(&algorithm - kAlgorithms.data())(request, cliques);
}

extern const Module copy_module, hub_module, levels_module, multitree_module, one_sided_module, transfers_module;
extern const Module ranks2_module, ranks4_module, ranks8_module, other_ranks_module;

void load_all_kernels(Device& device) {
  for (const Module* module :
       {&copy_module, &hub_module, &levels_module, &multicast_module, &multitree_module, &one_sided_module,
        &probe_module, &transfers_module, &ranks2_module, &ranks4_module, &ranks8_module, &other_ranks_module})
    device.load(*module);
}

}  // namespace tutti
