// The client side of init.
#pragma once
#include "transport/bootstrap/rpc_client.hpp"
#include "transport/bootstrap/unique_id.hpp"

namespace tutti {

/// Under this key a rank publishes the root's answer for the ranks whose relay it is.
inline constexpr const char* kJoinResultKey = "bootstrap/join-result";

/// Sends `request` to the root. Returns the Answer once all ranks have arrived, or the Refusal once one has failed.
Message await_join_result(RpcClient& rpc_client, const BootstrapHandle& handle, const JoinRequest& request,
                          const Fault& fault);

/// Sends a request that holds a failure. It needs only one descriptor, and gives up quietly within seconds.
void report_failure(const BootstrapHandle& handle, const JoinRequest& request) noexcept;

}  // namespace tutti
