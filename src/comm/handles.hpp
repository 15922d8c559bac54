// Handles to communicators. Whoever has looked one up keeps the communicator alive, even if another thread aborts it.
#pragma once
#include "comm/communicator.hpp"

namespace tutti {

ncclComm_t make_handle(std::shared_ptr<Communicator> communicator);

/// In any state. Null for a handle that is not live. A forked child has none.
std::shared_ptr<Communicator> try_look_up(ncclComm_t handle);

/// The same, but it throws an ncclInvalidArgument instead of returning null.
std::shared_ptr<Communicator> look_up(ncclComm_t handle);

/// The same, and also refuses a communicator that has an operation in progress, other than a grow or a revoke.
std::shared_ptr<Communicator> look_up_ready(ncclComm_t handle);

/// The same, and waits for those two to end. For calls that wait for peers on the host, which must keep their order.
std::shared_ptr<Communicator> look_up_idle(ncclComm_t handle);

void forget_handle(ncclComm_t handle);

}  // namespace tutti
