// Who sends what to whom as a tile of multitree.hpp crosses the network.
#pragma once
#include "algos/levels/schedule.hpp"
#include "protocols/multitree.hpp"

namespace tutti {

/// One of a tile's 2 * top trips across the network.
class Hop {
 public:
  TUTTI_HD Hop(const HierarchyView& view, const Schedule& schedule, int number, int channel)
      : level(level_of(view, number)),
        direction(direction_of(view, number)),
        is_taken(level < view.levels),
        branch(view, is_taken ? level : 0, channel, schedule.carried().size()),
        schedule_(schedule),
        below_(view.level[is_taken ? level : 0].below) {}

  TUTTI_HD static int level_of(const HierarchyView& view, int number) {
    return number < view.top ? number + 1 : 2 * view.top - number;
  }
  TUTTI_HD static BranchLinks::Direction direction_of(const HierarchyView& view, int number) {
    return number < view.top ? BranchLinks::kUp : BranchLinks::kDown;
  }

  TUTTI_HD bool joins(int from, int to) const { return branch.has_owner(direction == BranchLinks::kUp ? to : from); }

  /// In the carry buffer. A member is sent nothing of which it had all.
  TUTTI_HD Range message(int from, int to) const {
    if (direction == BranchLinks::kUp) return branch.slice(to).within(schedule_.held_by(below_[from]));
    const Range wanted = branch.slice(from).within(schedule_.wanted_by(below_[to]));
    const bool had_all =
        !reduces(schedule_.kind()) && wanted.within(schedule_.held_by(below_[to])).size() == wanted.size();
    return had_all ? Range{} : wanted;
  }

  const int level;
  const BranchLinks::Direction direction;
  const bool is_taken;  ///< Otherwise this rank is in no clique at that level, and the rest means nothing.
  const Branch branch;

 private:
  const Schedule& schedule_;
  const Range* below_;
};

}  // namespace tutti
