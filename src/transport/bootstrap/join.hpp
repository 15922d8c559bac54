// The client side of init.
#pragma once
#include "transport/bootstrap/calls.hpp"
#include "transport/bootstrap/unique_id.hpp"

namespace tutti {

/// Under this key a rank publishes the verdict for those that were sent to wait at it.
inline constexpr const char* kVerdictKey = "bootstrap/verdict";

/// Applies, and waits until all ranks have arrived or one has failed. Returns the Answer or the Refusal.
Message await_verdict(Calls& calls, const Invitation& invitation, const Application& application, const Fault& fault);

/// Hands in an application that holds a failure. It needs only one descriptor, and gives up quietly within seconds.
void report_failure(const Invitation& invitation, const Application& application) noexcept;

}  // namespace tutti
