#include "transport/topology/topology.hpp"

#include <algorithm>
#include <climits>
#include <cstring>
#include <map>
#include <set>

#include "base/log.hpp"

namespace tutti {
namespace {

/// Blocks that we take are lost to the model, and NVLink is full well before the limit.
constexpr int kDefaultGpuBlocks = 32;
constexpr int kMostGpuBlocks = 64;
/// A slower link gets a block for this many bytes a microsecond. That is a sixth of what a block can store, since it
/// spends much of each round waiting, or copying within its GPU.
constexpr double kRateForABlock = 10'000;
constexpr int kFewestNvlinkBlocks = 8;
/// The host backend runs its channels one after another, so more than one gains nothing.
constexpr int kDefaultHostBlocks = 1;
constexpr int kMostHostBlocks = 4;

/// Left free for the kernels that the last rank on a GPU has to run before it can join the others.
constexpr int kSpareMultiprocessors = 4;

struct BlockLimits {
  int most;
  int overlapping;
  int uncrowded;
};

/// Where `unless_asked` `is_enough` for the link, NCCL's variables can only lower it.
BlockLimits agreed_blocks(const std::vector<RankInfo>& infos, int unless_asked, bool is_enough) {
  const bool on_gpu = infos[0].device.backend == Backend::Cuda;
  std::map<std::array<char, 16>, int> sharers;
  for (const RankInfo& info : infos) ++sharers[info.device.uuid];
  int blocks = on_gpu ? kMostGpuBlocks : kMostHostBlocks, overlapping = blocks, uncrowded = blocks;
  for (const RankInfo& info : infos) {
    blocks = std::min(blocks, info.max_blocks > 0 ? info.max_blocks : on_gpu ? unless_asked : kDefaultHostBlocks);
    if (!on_gpu) continue;
    if (is_enough && !info.insists_on_blocks) blocks = std::min(blocks, unless_asked);
    const int sharing = sharers[info.device.uuid];
    // Ranks wait for each other, so all of their blocks must be running at once.
    blocks = std::min(blocks, info.device.multiprocessors / sharing);
    uncrowded = std::min(uncrowded, info.device.multiprocessors / sharing / 2);
    // Each rank that waits may hold two grids, and CUDA gives every block a multiprocessor of its own while it can.
    if (sharing > 1)
      overlapping = std::min(overlapping, (info.device.multiprocessors - kSpareMultiprocessors) / (sharing - 1) / 2);
  }
  return {std::max(blocks, 1), overlapping, uncrowded};
}

int blocks_to_fill(const LinkTable& links) {
  if (links.all_cross_pcie()) return kPcieBlocks;
  const double rate = links.fastest_rate();
  if (rate == 0) return kDefaultGpuBlocks;
  return std::clamp(round_up(static_cast<int>(rate / kRateForABlock), 4), kFewestNvlinkBlocks, kDefaultGpuBlocks);
}

std::vector<RankInfo> infos_of(const Control& control) {
  std::vector<RankInfo> infos;
  for (int rank = 0; rank < control.size(); ++rank) infos.push_back(info_of(control, rank));
  return infos;
}

/// Each is numbered as its first host is. A host belongs to a domain only if all of its ranks do.
std::vector<int> find_domains(const Control& control, const std::vector<int>& host_of) {
  std::map<int, std::optional<NvlinkDomain>> by_host;
  for (int rank = 0; rank < control.size(); ++rank) {
    const std::optional<NvlinkDomain> domain = info_of(control, rank).device.nvlink_domain;
    const auto [known, is_new] = by_host.try_emplace(host_of[rank], domain);
    if (known->second != domain) known->second.reset();
  }
  std::map<NvlinkDomain, int> numbers;
  std::vector<int> domain_of;
  for (const int host : host_of) {
    const std::optional<NvlinkDomain>& domain = by_host[host];
    domain_of.push_back(domain ? numbers.try_emplace(*domain, host).first->second : host);
  }
  return domain_of == host_of ? std::vector<int>() : domain_of;
}

Bytes encode(const std::vector<PairLink>& links) {
  Bytes bytes;
  for (const PairLink& link : links) bytes += to_bytes(link);
  return bytes;
}

std::vector<PairLink> decode(std::string_view bytes) {
  std::vector<PairLink> links;
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(PairLink))
    links.push_back(from_bytes<PairLink>(bytes.substr(at, sizeof(PairLink))));
  return links;
}

bool needs_host_memory(const Bytes& view) {
  return std::ranges::count(decode(view), LinkClass::HostMemory, &PairLink::kind) > 0;
}

}  // namespace

RankInfo info_of(const Control& control, int rank) { return from_bytes<RankInfo>(control.info(rank)); }

RankInfo RankInfo::of(const DeviceInfo& device, const Settings& settings) {
  const int max_blocks = settings.max_blocks.value_or(0);
  RankInfo info{
      device, max_blocks, settings.max_net_peers, settings.p2p_disable, settings.shm_disable, settings.wide_packets};
  info.has_profile = !settings.profile.empty();
  info.insists_on_blocks = settings.is_set("TUTTI_MAX_CTAS");
  if (settings.nvls_enable) info.multicast = {settings.switch_reduce, settings.multicast};
  std::optional<NvlinkDomain>& domain = info.device.nvlink_domain;
  if (domain && settings.mnnvl_clique) domain->clique = *settings.mnnvl_clique;
  if (!settings.mnnvl_enable) domain.reset();
  settings.algorithm.copy(info.algorithm.data(), info.algorithm.size());
  return info;
}

Topology::Topology(const Control& control) : max_net_peers(INT_MAX) {
  const std::vector<RankInfo> infos = infos_of(control);
  for (const RankInfo& info : infos) {
    max_net_peers = std::min(max_net_peers, info.max_net_peers);
    p2p_disable |= info.p2p_disable;
    shm_disable |= info.shm_disable;
    wide_packets &= info.wide_packets;
    multicast.reduces &= info.multicast.reduces;
    multicast.copies &= info.multicast.copies;
  }
  has_profile = infos[0].has_profile && infos.size() > 1;  // A single rank has nothing to tune.
  algorithm.assign(infos[0].algorithm.data(), strnlen(infos[0].algorithm.data(), infos[0].algorithm.size()));
  limit_blocks(control, kDefaultGpuBlocks);
  find_hosts(control, shm_disable && (p2p_disable || infos[0].device.backend == Backend::Host));
}

Topology::Topology(Control& control, const Device& device, const Settings& settings, const Fault& fault)
    : Topology(control) {
  if (device.info().backend == Backend::Host) return;
  const std::vector<Bytes> all_views = control.all_gather(encode(choose_links(device, settings.p2p_level)), fault);
  if (shm_disable && std::ranges::any_of(all_views, needs_host_memory)) {
    find_hosts(control, true);
    return;
  }
  std::vector<std::vector<PairLink>> views;
  for (const int rank : neighbours) views.push_back(decode(all_views[rank]));
  links = LinkTable(views);
  if (hosts == 1) limit_blocks(control, blocks_to_fill(links), links.all_cross_pcie());
}

/// Ranks that may share no memory are `apart`, and reach each other as if each had a host of its own.
void Topology::find_hosts(const Control& control, bool apart) {
  host_of.clear();
  neighbours.clear();
  neighbour_devices.clear();
  std::map<std::uint64_t, int> numbers;
  for (int rank = 0; rank < control.size(); ++rank)
    host_of.push_back(numbers.try_emplace(apart ? rank : control.identity(rank).host, numbers.size()).first->second);
  hosts = static_cast<int>(numbers.size());
  domain_of = find_domains(control, host_of);

  for (int rank = 0; rank < control.size(); ++rank) {
    if (host_of[rank] != host_of[control.rank()]) continue;
    neighbours.push_back(rank);
    neighbour_devices.push_back(info_of(control, rank).device);
  }
  const std::vector view(neighbours.size(), link_within_a_device(p2p_disable));
  links = LinkTable(std::vector(neighbours.size(), view));
}

void Topology::limit_blocks(const Control& control, int unless_asked, bool is_enough) {
  const BlockLimits limits = agreed_blocks(infos_of(control), unless_asked, is_enough);
  max_blocks = limits.most;
  max_overlapping_blocks = limits.overlapping;
  max_uncrowded_blocks = limits.uncrowded;
}

std::vector<PairLink> Topology::choose_links(const Device& device, std::optional<P2pLevel> level) const {
  std::set<std::array<char, 16>> gpus;
  for (const DeviceInfo& peer : neighbour_devices) gpus.insert(peer.uuid);
  const auto sharers = std::ranges::count(neighbour_devices, device.info().uuid, &DeviceInfo::uuid);
  const LinkPolicy policy{level, p2p_disable, shm_disable, static_cast<int>(gpus.size()), static_cast<int>(sharers)};
  std::vector<PairLink> view;
  for (const DeviceInfo& peer : neighbour_devices) {
    const auto [link, reason] = choose_link(device, peer, policy);
    view.push_back(link);
    if (peer.pci_name > device.info().pci_name)
      log::info("GPU {} reaches GPU {} by {}: {}", device.info().pci_name.data(), peer.pci_name.data(),
                name_of(link.kind), reason);
  }
  return view;
}

int Topology::neighbour_index(int rank) const {
  return static_cast<int>(std::ranges::lower_bound(neighbours, rank) - neighbours.begin());
}

}  // namespace tutti
