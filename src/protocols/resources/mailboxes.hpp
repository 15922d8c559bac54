// A rank's ends of its mailboxes, and the trees that they form. See mailbox_plan.hpp.
#pragma once
#include <map>

#include "protocols/resources/resources.hpp"
#include "protocols/resources/rooted_tree.hpp"
#include "protocols/transfer_table.hpp"

namespace tutti {

class Mailboxes {
 public:
  explicit Mailboxes(Resources& resources);

  /// The queue has no transfers yet.
  P2pQueue queue(RootedTree::Place peer, Direction direction) const;
  const RootedTree& tree(int root);

 private:
  const Resources& resources_;
  std::map<RootedTree::Place, P2pQueue> queues_;  // For sending.
  std::map<int, RootedTree> trees_;               // By root.
};

}  // namespace tutti
