// Communicators made from others: by splitting, shrinking and growing. The parent's control plane hands out an
// id, and the child then starts like any other, while the parent's watchdog looks out for ranks that are dead or
// absent.
#pragma once
#include <vector>

#include "comm/communicator.hpp"

namespace tutti {

/// Collective over the parent. `child` joins unless the colour is NCCL_SPLIT_NOCOLOR.
void split(Communicator& parent, Communicator& child, int color, int key);

/// Only the ranks that stay take part, so it works after the others have died. `excluded` is sorted.
void shrink(Communicator& parent, Communicator& child, const std::vector<int>& excluded);

/// Collective over the parent. The id is one that a rank passes, or else one that a rank got from ncclCommGetUniqueId.
void grow(Communicator& parent, Communicator& child, const std::optional<ncclUniqueId>& id, int size);

}  // namespace tutti
