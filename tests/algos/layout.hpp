// Rank 0's topology in a job that does not exist, for tests of what is planned from it.
#pragma once
#include <numeric>

#include "transport/topology/topology.hpp"

namespace tutti::test {

/// What a lone rank with default settings works out, on a GPU of 132 multiprocessors or on the host.
inline Topology lone_topology(Backend backend) {
  const Settings settings{.socket_ifname = "=lo"};
  const RankInfo info = RankInfo::of({.backend = backend, .multiprocessors = 132}, settings);
  const ncclUniqueId id = open_rendezvous(settings);
  const Control control({.id = id, .backend = backend, .info = to_bytes(info)}, settings, Fault());
  close_rendezvous(id);
  return Topology(control);
}

inline Topology equal_hosts(int hosts, int ranks_a_host, Backend backend = Backend::Cuda) {
  static const Topology on_gpu = lone_topology(Backend::Cuda), on_host = lone_topology(Backend::Host);
  Topology topology = backend == Backend::Cuda ? on_gpu : on_host;
  topology.hosts = hosts;
  topology.host_of.clear();
  for (int host = 0; host < hosts; ++host) topology.host_of.insert(topology.host_of.end(), ranks_a_host, host);
  topology.neighbours.resize(ranks_a_host);
  std::iota(topology.neighbours.begin(), topology.neighbours.end(), 0);
  topology.neighbour_devices.resize(ranks_a_host, DeviceInfo(topology.neighbour_devices[0]));
  return topology;
}

/// Calls `visit` with a topology for each size of a single clique, backend and block cap.
template <class Visit>
void each_single_clique(const Visit& visit) {
  for (const auto& [backend, most_blocks] : {std::pair(Backend::Cuda, 64), std::pair(Backend::Host, 4)}) {
    for (int ranks = 2; ranks <= 8; ++ranks) {
      Topology topology = equal_hosts(1, ranks, backend);
      for (topology.max_blocks = 1; topology.max_blocks <= most_blocks; ++topology.max_blocks) visit(topology);
    }
  }
}

inline std::string describe(const Topology& topology) {
  return text("{} hosts of {} {} ranks, at most {} blocks", topology.hosts, topology.neighbours.size(),
              topology.neighbour_devices[0].backend == Backend::Cuda ? "GPU" : "CPU", topology.max_blocks);
}

}  // namespace tutti::test
