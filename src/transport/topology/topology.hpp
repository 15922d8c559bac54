// Who is where, and the limits that follow. Every rank works out the same from the RankInfo that each sent at init.
#pragma once
#include <array>
#include <string>
#include <vector>

#include "transport/bootstrap/control.hpp"
#include "transport/topology/link.hpp"

namespace tutti {

/// The most that a kernel takes over PCIe. Two fill one direction of a PCIe 5 link.
inline constexpr int kPcieBlocks = 6;

/// What the NVSwitch may do for a communicator.
struct MulticastUses {
  bool reduces = false;  ///< TUTTI_SWITCH_REDUCE.
  bool copies = false;   ///< TUTTI_MULTICAST.
};

/// What a rank tells all others about itself.
struct RankInfo {
  DeviceInfo device;
  int max_blocks = 0;  ///< Zero for no wish.
  int max_net_peers = 0;
  bool p2p_disable = false;
  bool shm_disable = false;
  bool wide_packets = true;
  bool has_profile = false;
  bool insists_on_blocks = false;  ///< TUTTI_MAX_CTAS set max_blocks.
  MulticastUses multicast;
  std::array<char, 32> algorithm{};

  static RankInfo of(const DeviceInfo& device, const Settings& settings);
};

RankInfo info_of(const Control& control, int rank);

/// Where ranks' settings differ, the most cautious wins; for TUTTI_ALGO and TUTTI_PROFILE, rank 0's.
struct Topology {
  /// From each rank's RankInfo alone, as if all neighbours shared one device.
  explicit Topology(const Control& control);
  /// Collective. Also agrees on the links between neighbours, and on the limits that follow from those.
  Topology(Control& control, const Device& device, const Settings& settings, const Fault& fault);

  bool is_neighbour(int rank) const { return host_of[rank] == host_of[neighbours[0]]; }
  /// Where a neighbour stands in `neighbours`.
  int neighbour_index(int rank) const;

  std::vector<int> host_of;  ///< By rank. Hosts are numbered in the order of their lowest ranks.
  int hosts = 0;
  /// By rank: the NVLink domain that its GPU reports, before any has been tried. Empty if none has several hosts.
  std::vector<int> domain_of;
  std::vector<int> neighbours;  ///< The ranks that share memory with this one, itself included, in order.
  std::vector<DeviceInfo> neighbour_devices;
  LinkTable links;  ///< Among the neighbours, before any has been tried.

  int max_blocks = 0;
  int max_overlapping_blocks = 0;  ///< In a launch that starts before the last has ended, or lets the next do so.
  int max_uncrowded_blocks = 0;    ///< In launches of which two from every rank leave each block a multiprocessor.
  int max_net_peers = 0;
  bool p2p_disable = false;
  bool shm_disable = false;
  bool wide_packets = true;
  bool has_profile = false;
  MulticastUses multicast{true, true};  ///< That the settings ask for.
  std::string algorithm;

 private:
  void find_hosts(const Control& control, bool apart);
  void limit_blocks(const Control& control, int unless_asked, bool is_enough = false);
  std::vector<PairLink> choose_links(const Device& device, std::optional<P2pLevel> level) const;
};

}  // namespace tutti
