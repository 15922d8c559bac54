// How each two ranks of a host reach each other: through a GPU's memory, or through the host's.
#pragma once
#include <string>
#include <vector>

#include "backend/device.hpp"

namespace tutti {

/// Between GPUs, the first four go from fastest to slowest.
enum class LinkClass : std::uint8_t { SharedGpu, NvLink, Pcie, HostMemory, Cpu, Network };

std::string_view name_of(LinkClass link);

struct LinkCosts;

/// What joins a group of ranks. Rates are in bytes a microsecond.
struct Link {
  Link(LinkClass kind, double rate = 0) : kind(kind), rate(rate) {}
  /// Between hosts, over a transport that has these costs.
  explicit Link(const LinkCosts* costs) : kind(LinkClass::Network), rate(0), network_costs(costs) {}

  LinkClass kind;
  double rate;  ///< Out of one rank, or into it. Zero for what is usual in the class.
  const LinkCosts* network_costs = nullptr;
};

/// What joins two ranks. Trivially copyable. A rate of zero is not known.
struct PairLink {
  LinkClass kind = LinkClass::SharedGpu;
  bool keeps_lines_whole = false;  ///< A 128-byte line that a warp stores arrives whole.
  bool is_promised = true;         ///< The driver says that it works, so a failure deserves a warning.
  PciDistance distance = PciDistance::Same;
  bool spans_numa_nodes = false;
  float pcie_rate = 0;
  float nvlink_rate = 0;
  float all_nvlinks_rate = 0;  ///< Which the GPU's peers share.

  Place place() const { return kind == LinkClass::HostMemory ? Place::Host : Place::Device; }
  /// Out of a rank that sends to `peers` such peers at once.
  double rate(int peers) const;
};

/// Between two ranks on one GPU, or on the host backend.
inline PairLink link_within_a_device(bool p2p_disable) {
  return {.kind = p2p_disable ? LinkClass::HostMemory : LinkClass::SharedGpu, .keeps_lines_whole = !p2p_disable};
}

struct LinkPolicy {
  std::optional<P2pLevel> level;
  bool p2p_disable = false;
  bool shm_disable = false;
  int gpus = 2;          ///< That the communicator has on this host.
  int ranks_on_gpu = 1;  ///< They share its PCIe link.
};

struct LinkChoice {
  PairLink link;
  std::string reason;
};

/// Uses peer access where NCCL would. It asks the driver and sysfs, and tries nothing.
LinkChoice choose_link(const Device& device, const DeviceInfo& peer, const LinkPolicy& policy);

/// The links among a host's ranks, which are numbered from zero. Each has one to itself too.
class LinkTable {
 public:
  /// `views` has each rank's choice for every rank. Of a pair's two, the more cautious wins.
  explicit LinkTable(const std::vector<std::vector<PairLink>>& views = {});

  const PairLink& between(int one, int other) const { return links_[one * ranks_ + other]; }
  bool has(LinkClass kind) const;
  bool keeps_lines_whole() const;
  /// Whether there are pairs, and none has anything faster.
  bool all_cross_pcie() const;
  /// The class and the rate that hold back an exchange among all.
  Link slowest() const;
  /// The rate of the fastest link between two ranks, or zero if that of any is not known.
  double fastest_rate() const;

  /// Where `sender` can put bytes that all the others need, so that they cross each link once. For each rank, the one
  /// in whose inbox it finds them. Ranks share host memory on their NUMA node, or the memory of a GPU that is nearer to
  /// them than the sender is.
  std::vector<int> hubs_of(int sender) const;
  /// The most places to which any rank must then write.
  int most_hubs() const;

  /// Sends the pairs that have such a link through host memory.
  void avoid(LinkClass kind);

 private:
  bool can_share(int sender, int hub, int reader) const;

  int ranks_;
  std::vector<PairLink> links_;
};

}  // namespace tutti
