// Everything through which one rank reaches the others.
#pragma once
#include "protocols/resources/copy_staging.hpp"
#include "protocols/resources/remote_memory.hpp"
#include "protocols/resources/workspace.hpp"
#include "transport/memory/multicast.hpp"
#include "transport/memory/peer_memory.hpp"

namespace tutti {

struct Resources {
  /// Collective.
  Resources(Control& control, const std::shared_ptr<Device>& device, const Settings& settings, Fault& fault);

  const Context& context() const { return workspace->context(); }
  ProxyQueue proxy_queue() const { return remote ? remote->network().queue() : ProxyQueue{}; }

  /// Ends every wait, of kernels and of streams. See Workspace::stop_kernels.
  void stop_waits() const noexcept;

  /// `here` is where this rank hears from the neighbour, and `there` where the neighbour hears from this rank.
  Connector neighbour_connector(int rank, BoxOffsets here, BoxOffsets there) const;

  /// Whether `rank` is on another host, and yet its GPU's memory can be mapped here.
  bool is_domain_peer(int rank) const { return remote && remote->domain().has_peer(rank); }
  bool collectives_use_network() const { return remote && !remote->domain().is_whole(); }

  /// What collectives may do through `multicast`.
  MulticastUses multicast_uses() const;

  /// The slowest link between neighbours, and the link between hosts.
  Link neighbour_link() const;
  Link network_link() const;
  /// "nvlink" if no collective uses the network, "nvlink+" and the transport's name if some hosts do without it, or
  /// else that name or "none".
  std::string network_name() const;
  std::string describe() const;

  Control& control;
  Device& device;
  const Topology topology;
  const Hierarchy hierarchy;
  const MemoryPlan plan;
  const std::shared_ptr<Workspace> workspace;
  PeerMemory memory;
  const std::unique_ptr<RemoteMemory> remote;  ///< Null on one host.
  const bool lines;                            ///< Neighbours exchange line packets.
  /// Each run of so many ranks shares a host or an NVLink domain.
  const int team_size;
  const std::unique_ptr<Multicast> multicast;  ///< Of that team. Null unless a setting asks for it, and it works.
  std::unique_ptr<CopyStaging> copy_staging;   ///< Null unless agree_on_copy_engines has made it.
};

}  // namespace tutti
