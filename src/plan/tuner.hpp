// Picks the plan for a call. It looks only at what all ranks know, so they all pick the same.
#pragma once
#include "algos/plan.hpp"
#include "plan/cost.hpp"

namespace tutti {

/// Throws an ncclInvalidArgument that lists the choices, unless `wish` is empty or names an algorithm.
void check_algorithm_name(std::string_view wish);

class Tuner {
 public:
  /// `wish` is TUTTI_ALGO, which wins wherever it applies. For `uncrowded_blocks`, see Topology.
  Tuner(const Cliques& cliques, const CostModel& costs, int uncrowded_blocks, std::string_view wish);

  /// Of the plans on offer, it takes the wished one, else an eager one, else the `preferred` one, else the cheapest,
  /// else the first listed. `preferred` is the choice of a pool, a profile or agree_on_copy_engines.
  Plan choose(const PlanRequest& request, const Algorithm* preferred = nullptr) const;

  const Cliques& cliques() const { return cliques_; }

 private:
  void apply_launch_policy(Plan& plan, const PlanRequest& request) const;

  Cliques cliques_;
  CostModel costs_;
  int uncrowded_blocks_;
  std::array<bool, kAlgorithms.size()> wished_{};
};

}  // namespace tutti
