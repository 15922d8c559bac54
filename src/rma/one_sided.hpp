// Turns ncclPutSignal, ncclSignal and ncclWaitSignal into their kernel's arguments.
#pragma once
#include "algos/one_sided.hpp"
#include "rma/windows.hpp"

namespace tutti {

/// A checked call, waiting to be launched. It waits if `awaits` is not zero, and otherwise signals.
struct OneSided {
  int peer;
  int first_slot = 0;  ///< Primitives::first_slot.
  std::uint64_t awaits = 0;
  ncclWindow_t window = nullptr;  ///< If there is a put before the signal.
  std::size_t offset = 0;
  const std::byte* source = nullptr;
  std::size_t bytes = 0;
};

/// Does whatever can fail or wait for a peer.
std::vector<OneSidedArguments> connect_one_sided(Primitives& primitives, const Windows& windows,
                                                 std::span<const OneSided> calls);

}  // namespace tutti
