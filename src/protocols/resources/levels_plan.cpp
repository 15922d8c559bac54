#include "protocols/resources/levels_plan.hpp"

#include <algorithm>

namespace tutti {
namespace {

constexpr int kMaxChannels = 16;
constexpr int kLargestChunk = 512 << 10;
constexpr int kLargestMessage = 256 << 10;  // Network boxes are locked in memory, which takes time.
constexpr std::size_t kInboxBudget = 24 << 20;
/// A network message has a fixed cost, so a call is not spread over more channels in chunks smaller than this.
constexpr int kSmallestSharedChunk = 128 << 10;
/// Above this, a top clique of more than two saves more in bytes by taking two steps than one step saves in time.
constexpr int kLargestSwap = 16 << 10;
constexpr int kLargestUndivided = 8 << 10;
/// Below this, a call that goes by pairs would spend more on their messages than the levels do on extra bytes.
constexpr std::int64_t kLargestDetour = 256 << 10;

std::int64_t shards_in(Kind kind, std::int64_t ranks) {
  return (scatters(kind) ? ranks : 1) * (gathers(kind) ? ranks : 1);
}

}  // namespace

LevelsPlan::LevelsPlan(const Hierarchy& hierarchy, int max_blocks)
    : ranks_(hierarchy.ranks()),
      channels_(std::min(max_blocks, kMaxChannels)),
      chunk_bytes_(std::min(kLargestChunk, hierarchy.owners(0) * kLargestMessage)) {
  for (int level = 0; level < hierarchy.levels(); ++level)
    levels_.push_back({hierarchy.owners(level), hierarchy.widest(level)});
  for (size_slots(); inbox_bytes() > kInboxBudget; size_slots()) chunk_bytes_ /= 2;
  // Slices that were rounded up would load the first owners' adapters more than the others'.
  chunk_bytes_ -= chunk_bytes_ % (kSliceUnit * levels_[0].owners * levels_[1].owners);
  size_slots();
}

void LevelsPlan::size_slots() {
  const int top = static_cast<int>(levels_.size()) - 1;
  for (int level = 0; level <= top; ++level) {
    int bytes = levels_[level].widest == 1 ? 0 : std::max(share_at(level + 1, chunk_bytes_), kLargestUndivided);
    if (level == top)
      bytes = std::max(bytes,
                       std::min(share_at(top, chunk_bytes_), levels_[top].widest == 2 ? kLargestChunk : kLargestSwap));
    levels_[level].slot_bytes = round_up(bytes, kRowBytes);
  }
}

std::size_t LevelsPlan::box_offset(int level, int other) const {
  std::size_t offset = other * box_bytes(level);
  for (int below = 0; below < level; ++below) offset += (levels_[below].widest - 1) * box_bytes(below);
  return offset;
}

std::size_t LevelsPlan::inbox_bytes() const {
  return box_offset(static_cast<int>(levels_.size()) - 1, levels_.back().widest - 1);
}

int LevelsPlan::share_at(int level, int bytes) const {
  Range share{0, bytes};
  for (int below = 0; below < level; ++below) share = share.slice(0, levels_[below].owners);
  return share.size();
}

/// Two members send the same bytes either way. A larger chunk belongs to a call that bytes matter more to than steps.
bool LevelsPlan::swaps_at_top(int bytes) const {
  return levels_.back().widest == 2 ||
         (bytes <= kSmallestSharedChunk && share_at(static_cast<int>(levels_.size()) - 1, bytes) <= kLargestSwap);
}

bool LevelsPlan::carries(Kind kind, std::int64_t bytes) const {
  const bool goes_by_pairs = kind == Kind::AllToAll || kind == Kind::Gather || kind == Kind::Scatter;
  return !goes_by_pairs || round_up(bytes, kSliceUnit) <= kLargestDetour / shards_in(kind, ranks_);
}

Chunking LevelsPlan::chunking(Kind kind, std::int64_t bytes) const {
  const int shards = static_cast<int>(shards_in(kind, ranks_));
  const std::int64_t padded = round_up(bytes, kSliceUnit);
  const std::int64_t even_share = std::max<std::int64_t>(divide_up(padded * shards, channels_), kSmallestSharedChunk);
  const int chunk = static_cast<int>(std::min<std::int64_t>(round_up(even_share, kSliceUnit), chunk_bytes_));
  const int piece =
      static_cast<int>(std::clamp<std::int64_t>(chunk / shards / kSliceUnit * kSliceUnit, kSliceUnit, padded));
  const int chunk_shards = std::min(shards, chunk / piece);
  return {piece, shards, chunk_shards, swaps_at_top(piece * chunk_shards), padded * shards <= kLargestUndivided};
}

int LevelsPlan::channels_for(const Chunking& chunking, std::int64_t bytes) const {
  return static_cast<int>(std::min<std::int64_t>(chunking.chunks(bytes), channels_));
}

LevelsPlan::Traffic LevelsPlan::all_reduce_traffic(int bytes) const {
  Traffic traffic;
  for (int level = 0; level < std::ssize(levels_); ++level) {
    const std::int64_t share = share_at(level, bytes), slice = share_at(level + 1, bytes);
    const int others = levels_[level].widest - 1;
    const bool swaps = level + 1 == std::ssize(levels_) && swaps_at_top(bytes);
    if (others > 0) traffic.steps += swaps ? 1 : 2;
    traffic.sent.push_back(swaps ? share * others : share - slice + slice * others);
  }
  return traffic;
}

}  // namespace tutti
