// The host memory through which one clique's copy engines exchange data. It is apart from the inboxes because copies go
// on after a fault, and must not overwrite what a peer's earlier kernel has yet to read.
#pragma once
#include "protocols/resources/stream_barrier.hpp"
#include "transport/memory/shared_region.hpp"

namespace tutti {

class CopyStaging {
 public:
  static constexpr std::size_t kBytes = 16 << 20;

  /// Collective. Null on every rank if any cannot pin the memory.
  static std::unique_ptr<CopyStaging> open(Control& control, Device& device, const Fault& fault);
  CopyStaging(SharedRegion region, const Control& control);

  std::byte* of(int rank) const { return region_.of(rank).data(); }
  const StreamBarrier& barrier() const { return barrier_; }

 private:
  SharedRegion region_;
  StreamBarrier barrier_;
};

}  // namespace tutti
