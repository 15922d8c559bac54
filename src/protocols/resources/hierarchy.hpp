// Arranges ranks as levels of small, fully connected cliques. The arrangement depends only on which ranks share a host,
// and it alone fixes the order of a reduction.
//
// Ranks take positions by host, then by rank. Level 0 cuts each host into cliques of at most 8. Each later level cuts
// the list of the cliques below it in the same way, until one is left.
//
// At each level the first few members of every clique, as many as the smallest clique has, are its owners. Each takes
// one slice of the data to the next level, where it meets the owners of the same slice in the other cliques.
#pragma once
#include <cstdint>
#include <span>
#include <vector>

#include "protocols/hierarchy_view.hpp"

namespace tutti {

class Hierarchy {
 public:
  /// Hosts are numbered from zero, in the order of their lowest ranks. Takes time linear in the number of ranks.
  explicit Hierarchy(std::span<const int> host_of_rank);

  int ranks() const { return static_cast<int>(rank_at_.size()); }
  int levels() const { return static_cast<int>(levels_.size()); }
  int cliques(int level) const { return levels_[level].cliques(); }
  int owners(int level) const { return levels_[level].owners; }
  int widest(int level) const { return levels_[level].widest; }
  int position(int rank) const { return position_[rank]; }
  const std::vector<std::int32_t>& rank_at() const { return rank_at_; }
  bool is_in_rank_order() const { return is_in_rank_order_; }

  struct Member {
    int rank;
    Range below;  ///< The positions that it stands for.
  };
  struct Members {
    int index;  ///< Of the rank that asked.
    std::vector<Member> members;

    Clique clique() const { return {index, static_cast<int>(members.size())}; }

    /// Calls `visit(other, its rank, place_there)` for each other member. `place_there` is the asking rank's number
    /// among that member's others.
    template <class Visit>
    void each_other(const Visit& visit) const {
      for (int other = 0; other < clique().ranks - 1; ++other) {
        const int member = clique().rank_of(other);
        visit(other, members[member].rank, Clique{member, clique().ranks}.other_of(index));
      }
    }
  };
  /// A rank's cliques, from level 0 up to the first at which it is no owner.
  std::vector<Members> cliques_of(int rank) const;
  /// The same for the levels kernel, with no memory filled in.
  HierarchyView view_of(int rank) const;

 private:
  struct Cut {
    std::vector<int> starts;  // Clique g holds the items [starts[g], starts[g + 1]) of the level below.
    int owners = kMaxPeers;
    int widest = 0;

    int cliques() const { return static_cast<int>(starts.size()) - 1; }
    void add(int items);
  };

  /// From an item of `level` down to a position, through the member that `choose(level)` gives at each.
  template <class Choose>
  int descend(int level, int item, const Choose& choose) const;

  std::vector<std::int32_t> rank_at_;
  std::vector<int> position_;
  std::vector<Cut> levels_;
  bool is_in_rank_order_;
};

}  // namespace tutti
