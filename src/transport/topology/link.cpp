#include "transport/topology/link.hpp"

#include <algorithm>
#include <fstream>
#include <numeric>
#include <set>
#include <span>

#include "base/text.hpp"
#include "transport/topology/pci.hpp"

namespace tutti {
namespace {

/// Of one NVLink in one direction. These are the rates that NCCL plans with.
float nvlink_rate(int architecture) {
  return architecture >= 100 ? 40'100 : architecture >= 90 ? 20'600 : architecture == 86 ? 12'000 : 20'000;
}

bool has_amd_processor() {
  static const bool has = [] {
    std::ifstream description("/proc/cpuinfo");
    for (std::string line; std::getline(description, line);)
      if (line.starts_with("vendor_id")) return line.ends_with("AuthenticAMD");
    return false;
  }();
  return has;
}

struct PciPath {
  P2pLevel level;
  const char* words;
};

PciPath pci_path(PciDistance distance) {
  if (distance <= PciDistance::Switch) return {P2pLevel::Switch, "they share a PCIe switch"};
  if (distance == PciDistance::Switches) return {P2pLevel::Switches, "PCIe switches join them"};
  if (distance == PciDistance::HostBridge) return {P2pLevel::HostBridge, "the path crosses a CPU"};
  return {P2pLevel::System, "the path crosses between CPUs, or sysfs does not show it"};
}

struct Verdict {
  LinkClass kind;
  std::string reason;
};

/// Most CPUs pass on a GPU's requests to another much more slowly than they serve their own memory.
Verdict judge_pcie(const PciPath& path, const PeerAccess& access, const LinkPolicy& policy) {
  const auto verdict = [&](bool allowed, std::string_view why) {
    return Verdict{allowed ? LinkClass::Pcie : LinkClass::HostMemory, text("{}{}", path.words, why)};
  };
  if (policy.level)
    return path.level <= *policy.level ? verdict(true, ", which NCCL_P2P_LEVEL allows")
                                       : verdict(false, ", which NCCL_P2P_LEVEL rules out");
  if (path.level <= P2pLevel::Switches) return verdict(true, "");
  if (policy.shm_disable) return verdict(true, ", but NCCL_SHM_DISABLE rules out host memory");
  if (!access.is_allowed) return verdict(true, ", but without NVML a hidden GPU may yet be an NVLink peer");
  if (policy.gpus <= 2 && has_amd_processor())
    return verdict(true, ", and AMD's are fast enough for two GPUs. More would use host memory");
  return verdict(false, ", where peer access is usually slower. NCCL_P2P_LEVEL=SYS would use it");
}

Verdict judge(PciDistance distance, const PeerAccess& access, const LinkPolicy& policy) {
  if (access.is_allowed == false) return {LinkClass::HostMemory, "the driver gives them no peer access"};
  if (access.nvlink == PeerAccess::NvLink::Reported) return {LinkClass::NvLink, "NVML reports NVLink"};
  if (access.nvlink == PeerAccess::NvLink::Likely)
    return {LinkClass::NvLink, "they have native atomics, as over NVLink, though NVML is not there to confirm it"};
  return judge_pcie(pci_path(distance), access, policy);
}

PairLink more_cautious(const PairLink& one, const PairLink& other) {
  return {std::max(one.kind, other.kind),
          one.keeps_lines_whole && other.keeps_lines_whole,
          one.is_promised && other.is_promised,
          std::max(one.distance, other.distance),
          one.spans_numa_nodes || other.spans_numa_nodes,
          std::min(one.pcie_rate, other.pcie_rate),
          std::min(one.nvlink_rate, other.nvlink_rate),
          std::min(one.all_nvlinks_rate, other.all_nvlinks_rate)};
}

}  // namespace

std::string_view name_of(LinkClass link) {
  static constexpr std::array kNames{"shared GPU", "NVLink", "PCIe", "host memory", "CPU", "network"};
  return kNames.at(static_cast<std::size_t>(link));
}

/// Bytes that go through host memory cross PCIe twice, one way after the other.
double PairLink::rate(int peers) const {
  if (kind == LinkClass::NvLink) return std::min<double>(all_nvlinks_rate, double{nvlink_rate} * peers);
  return kind == LinkClass::HostMemory ? pcie_rate / 2 : pcie_rate;
}

LinkChoice choose_link(const Device& device, const DeviceInfo& peer, const LinkPolicy& policy) {
  const DeviceInfo& own = device.info();
  if (own.uuid == peer.uuid) {
    PairLink link = link_within_a_device(policy.p2p_disable);
    if (policy.p2p_disable) link.pcie_rate = pcie_rate(own.sysfs_path()) / static_cast<float>(policy.ranks_on_gpu);
    return {link, "they share one device"};
  }
  const PciLocation here = locate_pci(own.sysfs_path()), there = locate_pci(peer.sysfs_path());
  PairLink link{.kind = LinkClass::HostMemory,
                .distance = pci_distance(here, there),
                .spans_numa_nodes = here.numa_node != there.numa_node,
                .pcie_rate = std::min(pcie_rate(own.sysfs_path()), pcie_rate(peer.sysfs_path()))};
  if (policy.p2p_disable) return {link, "NCCL_P2P_DISABLE or NCCL_P2P_LEVEL rules out peer access"};

  const PeerAccess access = device.access_to(peer);
  Verdict verdict = judge(link.distance, access, policy);
  link.kind = verdict.kind;
  link.is_promised = access.is_allowed.has_value();
  link.keeps_lines_whole = link.kind == LinkClass::NvLink && access.nvlink == PeerAccess::NvLink::Reported &&
                           own.architecture == peer.architecture;
  link.nvlink_rate = nvlink_rate(own.architecture) * static_cast<float>(access.nvlinks);
  link.all_nvlinks_rate = nvlink_rate(own.architecture) * static_cast<float>(access.all_nvlinks);
  return {link, std::move(verdict.reason)};
}

LinkTable::LinkTable(const std::vector<std::vector<PairLink>>& views) : ranks_(static_cast<int>(views.size())) {
  for (int one = 0; one < ranks_; ++one)
    for (int other = 0; other < ranks_; ++other)
      links_.push_back(more_cautious(views[one].at(other), views[other].at(one)));
}

bool LinkTable::has(LinkClass kind) const { return std::ranges::count(links_, kind, &PairLink::kind) > 0; }

bool LinkTable::keeps_lines_whole() const { return std::ranges::all_of(links_, &PairLink::keeps_lines_whole); }

bool LinkTable::all_cross_pcie() const {
  for (int one = 0; one < ranks_; ++one)
    for (int other = 0; other < one; ++other)
      if (between(one, other).kind < LinkClass::Pcie) return false;
  return ranks_ > 1;
}

Link LinkTable::slowest() const {
  Link slowest(std::ranges::max(links_, {}, &PairLink::kind).kind);
  for (const PairLink& link : links_)
    if (const double rate = link.rate(ranks_ - 1); link.kind == slowest.kind && rate > 0)
      slowest.rate = slowest.rate > 0 ? std::min(slowest.rate, rate) : rate;
  return slowest;
}

double LinkTable::fastest_rate() const {
  double fastest = 0;
  for (int one = 0; one < ranks_; ++one) {
    for (int other = 0; other < one; ++other) {
      const double rate = between(one, other).rate(ranks_ - 1);
      if (rate == 0) return 0;
      fastest = std::max(fastest, rate);
    }
  }
  return fastest;
}

bool LinkTable::can_share(int sender, int hub, int reader) const {
  const PairLink &far = between(sender, reader), &near = between(hub, reader);
  if (between(sender, hub).kind != far.kind) return false;
  if (far.kind == LinkClass::HostMemory) return !near.spans_numa_nodes;
  return far.kind == LinkClass::Pcie &&
         (near.kind < LinkClass::Pcie || (near.kind == LinkClass::Pcie && near.distance < far.distance));
}

/// Each sender tries the ranks in an order of its own, so that senders spread over the hubs of a group.
std::vector<int> LinkTable::hubs_of(int sender) const {
  std::vector<int> order(ranks_), hub_of(ranks_, sender), hubs;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int rank) { return rank ^ sender; });
  for (const int reader : std::span(order).subspan(1)) {
    const auto shared = std::ranges::find_if(hubs, [&](int hub) { return can_share(sender, hub, reader); });
    hub_of[reader] = shared != hubs.end() ? *shared : hubs.emplace_back(reader);
  }
  return hub_of;
}

int LinkTable::most_hubs() const {
  std::size_t most = 0;
  for (int sender = 0; sender < ranks_; ++sender) {
    const std::vector<int> hubs = hubs_of(sender);
    most = std::max(most, std::set(hubs.begin(), hubs.end()).size() - 1);
  }
  return static_cast<int>(most);
}

void LinkTable::avoid(LinkClass kind) {
  for (PairLink& link : links_)
    if (link.kind == kind)
      link = {.kind = LinkClass::HostMemory,
              .distance = link.distance,
              .spans_numa_nodes = link.spans_numa_nodes,
              .pcie_rate = link.pcie_rate};
}

}  // namespace tutti
