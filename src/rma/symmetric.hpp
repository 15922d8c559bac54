// One region on each rank, known to all of them. Windows, pools and segments are made of it.
#pragma once
#include "rma/primitives.hpp"

namespace tutti {

class Symmetric {
 public:
  /// Collective. Afterwards no use of it needs to map anything, which could wait for a running kernel.
  Symmetric(Primitives& primitives, std::unique_ptr<Region> own);

  const Region& own() const { return *own_; }
  const PeerRegion& of(int rank) const { return regions_.at(rank); }
  /// Whether every rank has mapped every other's.
  bool is_mapped() const { return is_mapped_; }
  std::size_t least_bytes() const;

 private:
  std::unique_ptr<Region> own_;
  std::vector<PeerRegion> regions_;
  bool is_mapped_;
};

}  // namespace tutti
