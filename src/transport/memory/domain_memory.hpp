// The GPU memory in which a rank hears from the other hosts of its NVLink domain. They map it by its fabric handle.
#pragma once
#include <algorithm>
#include <vector>

#include "transport/memory/shared_region.hpp"
#include "transport/topology/topology.hpp"

namespace tutti {

class DomainMemory {
 public:
  /// Of a communicator that has no domain.
  DomainMemory() = default;
  /// Collective. The memory is zeroed. If any rank cannot map or probe its peers', no rank has a domain.
  DomainMemory(Control& control, Device& device, const Topology& topology, std::size_t bytes, const Fault& fault);

  /// The ranks of other hosts that this one reaches over NVLink, in order.
  const std::vector<int>& peers() const { return peers_; }
  bool has_peer(int rank) const { return std::ranges::binary_search(peers_, rank); }
  /// By rank. A host that is in no domain counts as one. Empty if none has several hosts.
  const std::vector<int>& domain_of() const { return domain_of_; }
  /// Whether one domain holds all ranks.
  bool is_whole() const { return is_whole_; }

  /// A peer's memory, or this rank's own.
  std::byte* of(int rank) const { return region_.of(rank).data(); }
  std::size_t gpu_bytes() const { return region_.gpu_bytes(); }

 private:
  /// Collective. Returns the first trouble that any rank had, or nothing.
  std::string connect(Control& control, Device& device, std::size_t bytes, const Fault& fault);

  std::vector<int> domain_of_;
  std::vector<int> peers_;
  bool is_whole_ = false;
  SharedRegion region_;
};

}  // namespace tutti
