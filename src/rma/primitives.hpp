// One rank's semaphores and connections. A communicator makes this on first use, so a plain one pays nothing.
#pragma once
#include "rma/connection.hpp"
#include "transport/memory/shared_region.hpp"

namespace tutti {

class RmaProxy;

/// Safe to use from any thread.
class Primitives {
 public:
  /// Waits for no peer.
  Primitives(Resources& resources, Launcher& launcher, SignalCounts signals, Fault& fault);
  ~Primitives();

  RmaContext& rma() { return rma_; }
  const SignalPads& pads() const { return pads_; }

  /// The first call for a peer waits until that peer has made its own Primitives.
  PeerConnection& connection(int peer);
  /// Waits until everything that the host has written has landed.
  void quiet();

  /// Collective. Afterwards no use of it needs to map or allocate anything, which could wait for a running kernel.
  /// It calls `while_published` once all parts are known, and before their descriptors are withdrawn.
  SharedRegion share(std::unique_ptr<RmaRegion> own,
                     const std::function<void(const SharedRegion&)>& while_published = {});

  /// Collective until it has succeeded, which it does on all ranks or on none.
  RmaProxy& proxy();
  /// See RmaProxy::settle.
  void settle();
  /// Collective. If the network cannot reach all of `window`, it has large puts staged through the proxy from now on.
  void prepare_puts_to(const SharedRegion& window);

  int take_slot();
  /// Rank 0's slot for one signal of NCCL's one-sided calls. Throws if there is no such signal.
  int first_slot(int context, int index) const;
  /// The half of a semaphore that polls and waits. It needs nothing of the peer.
  DeviceSemaphore waiting(int peer, int slot, bool signalled_by_host) const;

  /// Kernels must do nothing if this is set. It lies in the Workspace, which a captured graph must keep.
  const std::uint64_t* broken() const { return rma_.resources.context().broken; }

  std::size_t gpu_bytes() const { return pads_.device.gpu_bytes(); }

 private:
  RmaContext rma_;
  SignalPads pads_;

  std::mutex mutex_;
  int slots_taken_;
  std::map<int, std::unique_ptr<PeerConnection>> connections_;

  // Only collective calls change these, and those come one at a time.
  std::unique_ptr<RmaProxy> proxy_;
  bool has_prepared_puts_ = false;
};

}  // namespace tutti
