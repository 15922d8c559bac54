#include "algos/rooted_tree.hpp"

#include <algorithm>

namespace tutti {
namespace {

/// The group above the root at each level. Its `index` is the member on the root's side.
std::vector<Hierarchy::Group> groups_above(const Hierarchy& hierarchy, int root) {
  std::vector<Hierarchy::Group> path;
  for (int level = 0, rank = root; level < hierarchy.levels(); ++level) {
    const Hierarchy::Group& group = path.emplace_back(hierarchy.groups_of(rank)[level]);
    rank = group.members[group.index % hierarchy.owners(level)].rank;
  }
  return path;
}

std::vector<RootedTree::Part> parts_of_others(const Hierarchy::Group& group, int level) {
  std::vector<RootedTree::Part> parts;
  for (int member = 0; member < std::ssize(group.members); ++member)
    if (member != group.index) parts.push_back({{level, member}, group.members[member].below});
  return parts;
}

}  // namespace

RootedTree::RootedTree(const Hierarchy& hierarchy, int rank, int root) {
  const std::vector<Hierarchy::Group> path = groups_above(hierarchy, root), groups = hierarchy.groups_of(rank);
  const int top = hierarchy.levels() - 1;
  const auto take = [&](Place child, const Part& part) {
    auto found = std::ranges::find(children, child, &Child::place);
    if (found == children.end()) found = children.insert(found, {child});
    found->parts.push_back(part);
    if (parent) given.push_back(part);
  };

  for (int level = 0; level <= top; ++level) {
    const Hierarchy::Group& group = groups[level];
    const bool is_above_root = group.members[0].below.begin == path[level].members[0].below.begin;
    const int climber = path[level].index % hierarchy.owners(level), hub = is_above_root ? path[level].index : climber;
    if (group.index != hub) {
      parent = {level, hub};
      given.push_back({{level, group.index}, group.members[group.index].below});
    } else {
      for (const Part& part : parts_of_others(group, level)) take(part.place, part);
      if (!is_above_root) combines.push_back({group.index, static_cast<int>(group.members.size())});
    }
    if (group.index == climber) continue;
    for (int upper = level + 1; group.index == hub && upper <= top; ++upper)
      for (const Part& part : parts_of_others(path[upper], upper)) take({level, climber}, part);
    break;
  }
  if (rank != root) return;
  for (const Hierarchy::Group& group : path) combines.push_back({group.index, static_cast<int>(group.members.size())});
}

}  // namespace tutti
