// The part of TUTTI_PROFILE that applies to one communicator.
#pragma once
#include <vector>

#include "algos/plan.hpp"
#include "base/fault.hpp"
#include "plan/profile.hpp"

namespace tutti {

struct Resources;

/// `link` is that of the asking rank's host.
Layout layout_of(const Resources& resources);

class Overrides {
 public:
  /// Collective. Rank 0 alone reads its `path`, so ranks cannot disagree. If it is malformed, they all throw.
  Overrides(const Resources& resources, const std::string& path, const Fault& fault);

  struct Choice {
    const Algorithm* algorithm = nullptr;
    int max_blocks = 0;
  };
  /// What the rule that covers `request` asks for, if one does.
  Choice find(const PlanRequest& request) const;

 private:
  std::vector<Rule> rules_;
  std::vector<const Algorithm*> preferred_;  // By rule.
};

}  // namespace tutti
