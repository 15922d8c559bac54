// One region on each rank, known to all of them. Inboxes, windows, pools and segments are made of it.
//
// To share one: each rank publishes its part for neighbours, registers it with the network, or both; all construct
// this; each maps the parts that it will load and store; and after a barrier, each withdraws its own.
#pragma once
#include <vector>

#include "transport/memory/region.hpp"

namespace tutti {

class SharedRegion {
 public:
  SharedRegion() = default;
  /// Collective. `own` is null if this rank has no part.
  SharedRegion(Control& control, std::unique_ptr<Region> own, const Fault& fault);

  Region* own() const { return own_.get(); }
  const PeerRegion& of(int rank) const { return parts_.at(rank); }
  PeerRegion& of(int rank) { return parts_.at(rank); }
  /// Whether this rank can load and store the parts of all of `ranks`.
  bool maps(std::span<const int> ranks) const;
  std::size_t least_bytes() const;
  std::size_t gpu_bytes() const { return own_ ? own_->gpu_bytes() : 0; }

  /// For memory that Tutti allocated, once no kernel is running on any rank. Gives it back, keeping its addresses and
  /// a copy of the first `bytes_to_keep` of this rank's part.
  void release(Device& device, std::size_t bytes_to_keep);
  /// Collective.
  void restore(Control& control, Device& device, const Fault& fault);

 private:
  std::unique_ptr<Region> own_;
  std::vector<PeerRegion> parts_;  // By rank.
  std::vector<std::byte> kept_;
};

}  // namespace tutti
