// Plans a collective for ranks that form several cliques: more than 8 of them, or more than one host.
#pragma once
#include "algos/plan.hpp"

namespace tutti {

/// `protocol` is for the levels within a host, and `top_shape` is the top clique's shape.
std::optional<Plan> plan_across_levels(ProtocolKind protocol, Shape top_shape, const PlanRequest& request,
                                       const Cliques& cliques);
/// The same, with the shape that suits the call's size.
std::optional<Plan> plan_across_levels(ProtocolKind protocol, const PlanRequest& request, const Cliques& cliques);

/// Whether an all-to-all, gather or scatter is so small that passing all of it through the hierarchy can cost less than
/// a message for each pair.
bool is_worth_relaying(const PlanRequest& request, const Cliques& cliques);

}  // namespace tutti
