// Libraries rank NCCL's variables differently, so one setting could cap one library and not the other. The benchmark
// settles on a single limit, and spells it so that all read it alike.
#pragma once
#include "bench/plan.hpp"

namespace tutti::bench {

/// The variables in the environment that can hold a library back.
Environment read_settings();

/// The limit is TUTTI_MAX_CTAS, or else the tightest of NCCL's. Only NCCL_MAX_CTAS can raise it above a rank's share
/// of a GPU.
Limits limits_for(const Environment& settings, const Machine& machine);

/// Those of the variables that hold NCCL back, and Tutti less or not at all.
std::vector<std::string> binding_only_nccl(const Limits& limits);

}  // namespace tutti::bench
