// The host memory through which one clique's copy engines exchange data. It is apart from the inboxes because copies go
// on after a fault, and must not overwrite what a peer's earlier kernel has yet to read.
#pragma once
#include <optional>

#include "protocols/resources/fifos.hpp"
#include "protocols/resources/stream_backlog.hpp"
#include "protocols/resources/stream_barrier.hpp"
#include "transport/memory/shared_region.hpp"

namespace tutti {

class CopyStaging {
 public:
  /// For collectives.
  static constexpr std::size_t kBytes = 16 << 20;

  /// Collective. Null on every rank if any cannot pin the memory.
  static std::unique_ptr<CopyStaging> open(Control& control, Device& device, bool with_fifos, const Fault& fault);
  CopyStaging(SharedRegion region, const Control& control, bool with_fifos);

  std::byte* of(int rank) const { return region_.of(rank).data(); }
  const StreamBarrier& barrier() const { return barrier_; }
  /// For sends and receives. Null if it was opened without them.
  const Fifos* fifos() const { return fifos_ ? &*fifos_ : nullptr; }
  StreamBacklog& backlog() { return backlog_; }

  /// Each does so for the barrier and the FIFOs.
  void stop() const;
  void report_waits(const AbortHandle& watch) const;

 private:
  SharedRegion region_;
  StreamBarrier barrier_;
  StreamBacklog backlog_;
  std::optional<Fifos> fifos_;
};

}  // namespace tutti
