#pragma once
#include <nccl.h>

#include "transport/bootstrap/address.hpp"
#include "transport/bootstrap/frame.hpp"

namespace tutti {

/// What an ncclUniqueId holds.
struct BootstrapHandle {
  Address address;  ///< Of the bootstrap root.
  Secret secret;
  /// Set for NCCL_COMM_ID: every process makes this same id, with no secret, and rank 0 hosts the rendezvous.
  bool from_setting = false;
  std::string creator;  ///< "node7, pid 811".
};

ncclUniqueId encode_id(const BootstrapHandle& handle);
/// A garbled id is an ncclInvalidArgument.
BootstrapHandle decode_id(const ncclUniqueId& id);

}  // namespace tutti
