#pragma once
#include "algos/clique_kernel.hpp"
#include "algos/plan.hpp"
#include "algos/variants.hpp"
#include "protocols/resources/connections.hpp"

namespace tutti {

/// For a plan whose kernel takes CallArguments with `mesh`.
template <class Mesh>
void launch_over(const Mesh& mesh, const PlannedCall& planned, const Connections& connections, Launcher& launcher) {
  const Plan& plan = planned.plan;
  const CallArguments<Mesh> arguments{connections.resources.context(), plan.triggers_early, planned.call(), mesh};
  plan.blocks.launch(launcher, variant_for(plan.kernel, arguments.call.signature), &arguments);
}

}  // namespace tutti
