// Turns ncclPutSignal, ncclSignal and ncclWaitSignal into launches.
#pragma once
#include "algos/one_sided.hpp"
#include "rma/windows.hpp"

namespace tutti {

/// A checked call, waiting to be launched. It waits if `awaits` is not zero, and otherwise signals.
struct OneSided {
  int peer;
  std::uint64_t awaits = 0;
  ncclWindow_t window = nullptr;  ///< If there is a put before the signal.
  std::size_t offset = 0;
  const std::byte* source = nullptr;
  std::size_t bytes = 0;
};

/// One submission's calls.
class OneSidedLaunches {
 public:
  /// Does whatever can fail or wait for a peer.
  OneSidedLaunches(Primitives& primitives, const Windows& windows, std::span<const OneSided> calls);

  /// These never wait for a peer's call, so they go before the rest of a group, and the waits go after it.
  void launch_signals(Launcher& launcher) const;
  void launch_waits(Launcher& launcher) const;

 private:
  using Arguments = OneSidedKernel::Arguments;
  void launch(const Arguments& arguments, int blocks, Launcher& launcher) const;

  Primitives& primitives_;
  std::vector<Arguments> calls_;
};

}  // namespace tutti
