// The host's end of a semaphore of any kind.
#pragma once
#include <tutti/primitives.h>

#include "rma/primitives.hpp"

namespace tutti {

/// Safe to use from any thread.
class HostSemaphore {
 public:
  /// Both ranks call it.
  HostSemaphore(Primitives& primitives, PeerConnection& connection, tuttiSemaphoreKind_t kind);

  void signal();
  /// Consumes one signal, or returns false after `seconds`.
  bool wait(double seconds);
  const DeviceSemaphore& device_handle() const;

 private:
  void require(bool allowed, std::string_view what) const;

  PeerConnection& connection_;
  const tuttiSemaphoreKind_t kind_;
  int their_slot_;
  DeviceSemaphore handle_;

  std::mutex signalling_;  // Counts must be stored in rising order.
  std::uint64_t sent_ = 0;
  std::atomic<std::uint64_t> consumed_ = 0;
};

}  // namespace tutti
