#include "protocols/resources/rooted_tree.hpp"

#include <algorithm>

namespace tutti {
namespace {

/// The clique above the root at each level. Its `index` is the member on the root's side.
std::vector<Hierarchy::Members> cliques_above(const Hierarchy& hierarchy, int root) {
  std::vector<Hierarchy::Members> path;
  for (int level = 0, rank = root; level < hierarchy.levels(); ++level) {
    const Hierarchy::Members& clique = path.emplace_back(hierarchy.cliques_of(rank)[level]);
    rank = clique.members[clique.index % hierarchy.owners(level)].rank;
  }
  return path;
}

std::vector<RootedTree::Part> parts_of_others(const Hierarchy::Members& clique, int level) {
  std::vector<RootedTree::Part> parts;
  for (int member = 0; member < std::ssize(clique.members); ++member)
    if (member != clique.index) parts.push_back({{level, member}, clique.members[member].below});
  return parts;
}

}  // namespace

RootedTree::RootedTree(const Hierarchy& hierarchy, int rank, int root) {
  const std::vector<Hierarchy::Members> path = cliques_above(hierarchy, root), cliques = hierarchy.cliques_of(rank);
  const int top = hierarchy.levels() - 1;
  const auto take = [&](Place child, const Part& part) {
    auto found = std::ranges::find(children, child, &Child::place);
    if (found == children.end()) found = children.insert(found, {child});
    found->parts.push_back(part);
    if (parent) given.push_back(part);
  };

  for (int level = 0; level <= top; ++level) {
    const Hierarchy::Members& clique = cliques[level];
    const bool is_above_root = clique.members[0].below.begin == path[level].members[0].below.begin;
    const int representative = path[level].index % hierarchy.owners(level),
              hub = is_above_root ? path[level].index : representative;
    if (clique.index != hub) {
      parent = {level, hub};
      given.push_back({{level, clique.index}, clique.members[clique.index].below});
    } else {
      for (const Part& part : parts_of_others(clique, level)) take(part.place, part);
      if (!is_above_root) combines.push_back(clique.clique());
    }
    if (clique.index == representative) continue;
    for (int upper = level + 1; clique.index == hub && upper <= top; ++upper)
      for (const Part& part : parts_of_others(path[upper], upper)) take({level, representative}, part);
    break;
  }
  if (rank != root) return;
  for (const Hierarchy::Members& clique : path) combines.push_back(clique.clique());
}

}  // namespace tutti
