#include "protocols/resources/hierarchy.hpp"

#include <algorithm>
#include <numeric>

namespace tutti {

/// Nine are cut in three, since cliques of 4 and 5 would load the adapters an eighth more than they need be.
void Hierarchy::Cut::add(int items) {
  if (starts.empty()) starts.push_back(0);
  const int first = starts.back(), count = items == 9 ? 3 : divide_up(items, kMaxPeers);
  for (int clique = 1; clique <= count; ++clique) {
    const int end = first + static_cast<int>(std::int64_t{clique} * items / count);
    owners = std::min(owners, end - starts.back());
    widest = std::max(widest, end - starts.back());
    starts.push_back(end);
  }
}

Hierarchy::Hierarchy(std::span<const int> host_of_rank)
    : rank_at_(host_of_rank.size()),
      position_(host_of_rank.size()),
      levels_(1),
      is_in_rank_order_(std::ranges::is_sorted(host_of_rank)) {
  std::vector<int> next(*std::ranges::max_element(host_of_rank) + 1);
  for (const int host : host_of_rank) ++next[host];
  for (const int population : next) levels_[0].add(population);
  std::exclusive_scan(next.begin(), next.end(), next.begin(), 0);
  for (int rank = 0; rank < ranks(); ++rank) {
    position_[rank] = next[host_of_rank[rank]]++;
    rank_at_[position_[rank]] = rank;
  }
  for (int cliques = levels_[0].cliques(); cliques > 1; cliques = levels_.back().cliques())
    levels_.emplace_back().add(cliques);
}

template <class Choose>
int Hierarchy::descend(int level, int item, const Choose& choose) const {
  while (level-- > 0) item = levels_[level].starts[item] + choose(level);
  return item;
}

std::vector<Hierarchy::Members> Hierarchy::cliques_of(int rank) const {
  std::vector<Members> cliques;
  const auto first = [](int) { return 0; };
  const auto same_slice = [&](int level) { return cliques[level].index; };
  for (int level = 0, item = position(rank); level < levels(); ++level) {
    const std::vector<int>& starts = levels_[level].starts;
    const int parent = static_cast<int>(std::ranges::upper_bound(starts, item) - starts.begin()) - 1;
    Members clique{.index = item - starts[parent]};
    for (int sibling = starts[parent]; sibling < starts[parent + 1]; ++sibling)
      clique.members.push_back({rank_at_[descend(level, sibling, same_slice)],
                                {descend(level, sibling, first), descend(level, sibling + 1, first)}});
    cliques.push_back(std::move(clique));
    if (cliques.back().index >= owners(level)) break;
    item = parent;
  }
  return cliques;
}

HierarchyView Hierarchy::view_of(int rank) const {
  HierarchyView view{.ranks = ranks(), .top = levels() - 1};
  for (const Members& clique : cliques_of(rank)) {
    Level& level = view.level[view.levels];
    level.owners = owners(view.levels++);
    level.staged.clique = clique.clique();
    std::ranges::transform(clique.members, level.below, &Member::below);
  }
  return view;
}

}  // namespace tutti
