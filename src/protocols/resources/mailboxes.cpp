#include "protocols/resources/mailboxes.hpp"

namespace tutti {
namespace {

Connector connect_mailbox(Resources& resources, int level, int peer, int here, int there) {
  if (!resources.topology.is_neighbour(peer))
    return resources.remote->connector(peer, resources.remote->mailbox_offsets(level, here),
                                       resources.remote->mailbox_offsets(level, there));
  const MemoryPlan& plan = resources.plan;
  const auto offsets = [&](int other) -> BoxOffsets {
    return {plan.shared.eager + plan.mailboxes.offset(level, other),
            plan.shared.mailbox_semaphores + MailboxPlan::first_semaphore(level, other) * sizeof(std::uint64_t)};
  };
  return resources.neighbour_connector(peer, offsets(here), offsets(there));
}

}  // namespace

Mailboxes::Mailboxes(Resources& resources) : resources_(resources) {
  auto* const cursors = resources.workspace->at<Cursor>(resources.plan.local.mailbox_cursors);
  const std::vector<Hierarchy::Members> cliques = resources.hierarchy.cliques_of(resources.control.rank());
  for (int level = 0; level < std::ssize(cliques); ++level) {
    cliques[level].each_other([&](int other, int peer, int place_there) {
      queues_[{level, cliques[level].clique().rank_of(other)}] = {
          .connector = connect_mailbox(resources, level, peer, other, place_there),
          .cursors = cursors + std::ptrdiff_t{2} * MailboxPlan::number(level, other) * MailboxPlan::kMostChannels,
          .shape = resources.plan.mailboxes.shape(level)};
    });
  }
}

P2pQueue Mailboxes::queue(RootedTree::Place peer, Direction direction) const {
  P2pQueue queue = queues_.at(peer);
  queue.direction = direction;
  if (direction == Direction::Receive) queue.cursors += MailboxPlan::kMostChannels;
  return queue;
}

const RootedTree& Mailboxes::tree(int root) {
  return trees_.try_emplace(root, resources_.hierarchy, resources_.control.rank(), root).first->second;
}

}  // namespace tutti
