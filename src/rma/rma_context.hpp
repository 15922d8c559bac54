// What all of one rank's primitives share.
#pragma once
#include "protocols/resources/resources.hpp"
#include "rma/staged_client.hpp"

namespace tutti {

/// Safe to use from any thread.
class RmaContext {
 public:
  RmaContext(Resources& resources, Launcher& launcher, Fault& fault);

  bool is_neighbour(int rank) const { return resources.topology.is_neighbour(rank); }
  bool is_domain_peer(int rank) const { return resources.is_domain_peer(rank); }
  /// The neighbours, this rank included, and the peers in its NVLink domain.
  std::vector<int> nearby_ranks() const;
  /// Whether neighbours can map each other's GPU memory.
  bool shares_device_memory() const { return resources.memory.place() == Place::Device; }
  /// Null on one host.
  Network* network() const { return resources.remote ? &resources.remote->network() : nullptr; }

  ProxyQueue host_queue() const { return network() != nullptr ? network()->host_queue() : ProxyQueue{}; }

  /// Makes each route once.
  RouteId route(const Network::Route& route);

  /// An ncclInvalidArgument unless `peer` is a rank.
  void check_peer(int peer) const;

  /// Polls `ready` while the watchdog looks after `peer`, or after all ranks if that is negative. Returns false once
  /// `seconds` have passed, unless they are negative. Throws the communicator's fault.
  bool await(int peer, double seconds, const std::function<bool()>& ready) const;

  /// Has the watchdog look after `peer`, or after all ranks if that is negative. Repeat it while the wait lasts.
  void report_waiting_for(int peer) const;

  Control& control;
  Device& device;
  Resources& resources;
  Fault& fault;
  StagedRmaClient staged;

 private:
  std::mutex mutex_;
  std::map<std::tuple<int, RegionId, RegionId, RegionId>, RouteId> routes_;
};

}  // namespace tutti
