#include "transport/topology.hpp"

#include <algorithm>
#include <climits>
#include <cstring>
#include <map>

namespace tutti {
namespace {

/// Blocks that we take are lost to the model, and NVLink is full well before the limit.
constexpr int kDefaultGpuBlocks = 32;
constexpr int kMostGpuBlocks = 64;
/// The host backend runs its lanes one after another, so more than one gains nothing.
constexpr int kDefaultHostBlocks = 1;
constexpr int kMostHostBlocks = 4;

/// Left free for the kernels that the last rank on a GPU has to run before it can join the others.
constexpr int kSpareMultiprocessors = 4;

struct BlockLimits {
  int most;
  int overlapping;
  int uncrowded;
};

BlockLimits agreed_blocks(const std::vector<RankCard>& cards) {
  const bool on_gpu = cards[0].device.backend == Backend::Cuda;
  std::map<std::array<char, 16>, int> sharers;
  for (const RankCard& card : cards) ++sharers[card.device.uuid];
  int blocks = on_gpu ? kMostGpuBlocks : kMostHostBlocks, overlapping = blocks, uncrowded = blocks;
  for (const RankCard& card : cards) {
    blocks = std::min(blocks, card.max_blocks > 0 ? card.max_blocks : on_gpu ? kDefaultGpuBlocks : kDefaultHostBlocks);
    if (!on_gpu) continue;
    const int sharing = sharers[card.device.uuid];
    // Ranks wait for each other, so all of their blocks must be running at once.
    blocks = std::min(blocks, card.device.multiprocessors / sharing);
    uncrowded = std::min(uncrowded, card.device.multiprocessors / sharing / 2);
    // Each rank that waits may hold two grids, and CUDA gives every block a multiprocessor of its own while it can.
    if (sharing > 1)
      overlapping = std::min(overlapping, (card.device.multiprocessors - kSpareMultiprocessors) / (sharing - 1) / 2);
  }
  return {std::max(blocks, 1), overlapping, uncrowded};
}

}  // namespace

RankCard RankCard::of(const DeviceInfo& device, const Settings& settings, int max_blocks) {
  RankCard card{
      device, max_blocks, settings.max_net_peers, settings.p2p_disable, settings.shm_disable, settings.wide_packets};
  card.has_profile = !settings.profile.empty();
  settings.algorithm.copy(card.algorithm.data(), card.algorithm.size());
  return card;
}

Topology::Topology(const Control& control) : max_net_peers(INT_MAX) {
  std::vector<RankCard> cards;
  for (int rank = 0; rank < control.size(); ++rank) {
    const RankCard& card = cards.emplace_back(from_bytes<RankCard>(control.card(rank)));
    max_net_peers = std::min(max_net_peers, card.max_net_peers);
    p2p_disable |= card.p2p_disable;
    shm_disable |= card.shm_disable;
    wide_packets &= card.wide_packets;
  }
  const BlockLimits limits = agreed_blocks(cards);
  max_blocks = limits.most;
  max_overlapping_blocks = limits.overlapping;
  max_uncrowded_blocks = limits.uncrowded;
  has_profile = cards[0].has_profile;
  algorithm.assign(cards[0].algorithm.data(), strnlen(cards[0].algorithm.data(), cards[0].algorithm.size()));

  // With no memory that they may share, ranks reach each other as if each had a host of its own.
  const bool apart = shm_disable && (p2p_disable || cards[0].device.backend == Backend::Host);
  std::map<std::uint64_t, int> numbers;
  for (int rank = 0; rank < control.size(); ++rank)
    host_of.push_back(numbers.try_emplace(apart ? rank : control.identity(rank).host, numbers.size()).first->second);
  hosts = static_cast<int>(numbers.size());

  for (int rank = 0; rank < control.size(); ++rank) {
    if (host_of[rank] != host_of[control.rank()]) continue;
    neighbours.push_back(rank);
    neighbour_devices.push_back(cards[rank].device);
  }
}

int Topology::neighbour_index(int rank) const {
  return static_cast<int>(std::ranges::lower_bound(neighbours, rank) - neighbours.begin());
}

}  // namespace tutti
