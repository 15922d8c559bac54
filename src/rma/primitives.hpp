// One rank's semaphores and connections. A communicator makes this on first use, so a plain one pays nothing.
#pragma once
#include "rma/connection.hpp"

namespace tutti {

/// Safe to use from any thread.
class Primitives {
 public:
  /// Waits for no peer.
  Primitives(Resources& resources, Fault& fault);

  Home& home() { return home_; }
  const Boards& boards() const { return boards_; }

  /// The first call for a peer waits until that peer has made its own Primitives.
  PeerConnection& connection(int peer);
  /// Waits until everything that the host has written has landed.
  void settle();

  int take_line();
  /// The half of a semaphore that polls and waits. It needs nothing of the peer.
  DeviceSemaphore waiting(int peer, int line, bool signalled_by_host) const;

  /// Kernels must do nothing if this is set. It lies in the Workspace, which a captured graph must keep.
  const std::uint64_t* broken() const { return home_.resources.context().broken; }
  Kernel kernel() const { return kernel_; }

  std::size_t gpu_bytes() const;

 private:
  Home home_;
  Boards boards_;
  Kernel kernel_;

  std::mutex mutex_;
  int lines_taken_;
  std::map<int, std::unique_ptr<PeerConnection>> connections_;
};

}  // namespace tutti
