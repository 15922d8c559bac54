// The server side of init. All of a process's open unique ids share one port and one thread, which end with the last.
#pragma once
#include "transport/bootstrap/unique_id.hpp"

namespace tutti {

/// Rank 0 calls this for each communicator whose id came from NCCL_COMM_ID.
void host_rendezvous(const BootstrapHandle& handle, const Settings& settings);

}  // namespace tutti
