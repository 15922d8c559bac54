// Eager rooted collectives over any links: sends and receives through mailboxes, along a RootedTree.
#pragma once
#include <map>

#include "algos/rooted_tree.hpp"
#include "comm/transfer_launch.hpp"

namespace tutti {

class TreeCollectives {
 public:
  TreeCollectives(Resources& resources, const Rings& rings);

  void launch(const Work& work, Launcher& launcher);
  Estimate estimate(const Work& work) const;

 private:
  class Steps;

  Resources& resources_;
  const Rings& rings_;
  Kernel combine_kernel_;
  Kernel premultiply_kernel_;
  bool in_rank_order_;                               // Every rank's position is its number.
  std::map<RootedTree::Place, P2pQueue> mailboxes_;  // For sending.
  std::map<int, RootedTree> trees_;                  // By root.
};

}  // namespace tutti
