// The memory in which a host's ranks hear from each other. Each rank has it in GPU memory for the peers that reach
// that, in host memory for those that do not, or in both, laid out alike.
#pragma once
#include <array>
#include <vector>

#include "transport/memory/probe.hpp"
#include "transport/memory/shared_region.hpp"
#include "transport/topology/topology.hpp"

namespace tutti {

class PeerMemory {
 public:
  /// Collective. The memory is zeroed. A single rank asks for no bytes, and gets no memory.
  PeerMemory(Control& control, Device& device, const Topology& topology, std::size_t bytes, const Fault& fault);

  /// The topology's, less those that did not work.
  const LinkTable& links() const { return links_; }
  /// Where all neighbours can reach each other, and where this rank and one of them do.
  Place place() const { return links_.has(LinkClass::HostMemory) ? Place::Host : Place::Device; }
  Place place_for(int rank) const { return links_.between(self_, topology_.neighbour_index(rank)).place(); }

  /// Whether place() is the GPU on every host.
  bool has_peer_access_everywhere() const { return has_peer_access_everywhere_; }

  /// A neighbour's memory, or this rank's own.
  std::byte* of(int rank, Place where) const { return in(where).of(rank).data(); }
  std::byte* of(int rank) const { return of(rank, place()); }
  std::size_t gpu_bytes() const { return in(Place::Device).gpu_bytes(); }

  /// Collective, once no kernel is running on any rank. Gives the memory back, keeping its addresses and a copy of
  /// its first `bytes_to_keep`.
  void release(std::size_t bytes_to_keep);
  /// Collective.
  void restore(const Fault& fault);

 private:
  static constexpr std::array kPlaces{Place::Device, Place::Host};

  SharedRegion& in(Place where) { return regions_[static_cast<int>(where)]; }
  const SharedRegion& in(Place where) const { return regions_[static_cast<int>(where)]; }

  struct Trouble;
  /// Whether all went well on this host, and on all hosts.
  struct Outcome {
    bool here;
    bool everywhere;
  };
  /// Collective. `attempt` is false on a host that has succeeded already, while another tries again.
  Outcome connect(bool attempt, const Fault& fault);
  bool uses(Place where, int neighbour) const;
  std::unique_ptr<Region> allocate(Place where) const;
  Trouble map_neighbours(const Fault& fault);
  Probe probe_in(Place where) const;
  Trouble check_probes();
  bool avoid_troubled_links(const std::vector<Bytes>& troubles);

  Control& control_;
  Device& device_;
  const Topology& topology_;
  int self_;  // Among the neighbours.
  std::size_t bytes_;
  LinkTable links_;
  bool has_peer_access_everywhere_ = false;
  std::array<SharedRegion, kPlaces.size()> regions_;
};

}  // namespace tutti
