// The part of TUTTI_PROFILE that applies to one communicator.
#pragma once
#include <vector>

#include "base/fault.hpp"
#include "plan/profile.hpp"
#include "plan/tuner.hpp"

namespace tutti {

struct Resources;

/// `link` is that of the asking rank's host.
Layout layout_of(const Resources& resources);

class Overrides {
 public:
  /// Collective. Rank 0 alone reads its `path`, so ranks cannot disagree. If it is malformed, they all throw.
  Overrides(const Resources& resources, const std::string& path, const Fault& fault);

  /// `query`, with the preference and the cap of the rule that covers it, if one does.
  TuningQuery applied_to(TuningQuery query) const;

 private:
  std::vector<Rule> rules_;
  std::vector<const Algorithm*> preferred_;  // By rule.
};

}  // namespace tutti
