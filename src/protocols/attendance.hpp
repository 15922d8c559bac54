// CUDA does not promise that a grid's blocks all run at once, so a block that waits may be keeping out the very block
// that its peer is waiting for. Where that can happen, a warp that is held up while some blocks have yet to start
// leaves, and the same warp of the last block to start takes over its work.
#pragma once
#include "backend/kernel.hpp"

namespace tutti {

/// Some of a grid's blocks.
class BlockSet {
 public:
  static constexpr int kMostBlocks = 64;

  constexpr BlockSet() = default;
  TUTTI_HD explicit BlockSet(int block) : bits_(std::uint64_t{1} << block) {}

  TUTTI_HD bool empty() const { return bits_ == 0; }
  TUTTI_HD void add(BlockSet more) { bits_ |= more.bits_; }

  /// Removes the lowest and returns it.
  TUTTI_HD int take() {
#ifdef __CUDA_ARCH__
    const int block = __ffsll(static_cast<long long>(bits_)) - 1;
#else
    const int block = __builtin_ctzll(bits_);
#endif
    bits_ &= bits_ - 1;
    return block;
  }

 private:
  std::uint64_t bits_ = 0;
};

/// One warp's part. Every warp of the grid makes one as it starts, and the whole warp makes each call.
///
/// Warps with the same number share a register: a tally, and then the blocks that have left. The tally's top byte
/// counts arrivals, which add up to 256 in every launch, so it needs no reset. Its low byte counts departures.
class Attendance {
 public:
  static constexpr int kWordsPerWarp = 16 + BlockSet::kMostBlocks;
  static constexpr int kWords = kMaxWarpsPerBlock * kWordsPerWarp;

  /// Nothing waits for the atomic until the first other call.
  TUTTI_HD Attendance(std::uint64_t* registers, const Grid& grid) : registers_(registers), grid_(grid) {
    if (grid.blocks > 1 && Warp::thread() == 0) before_arrival_ = fetch_add_local(tally(), arrival());
  }

  TUTTI_HD bool all_have_started() const {
    return Warp::all(Warp::thread() != 0 || is_complete(on_arrival()) || is_complete(load_relaxed(tally())));
  }

  /// Whether inherit() has anything to give.
  TUTTI_HD bool is_heir() const {
    const std::uint64_t seen = Warp::broadcast(on_arrival());
    return seen != 0 && is_complete(seen);
  }

  /// Publishes what the warp has written, for the one that takes over. Returns false if it must stay, since all blocks
  /// have started.
  TUTTI_HD bool leave() const {
    std::uint64_t seen = 0;
    if (Warp::thread() == 0 && !is_complete(on_arrival())) {
      do seen = load_relaxed(tally());
      while (!is_complete(seen) && !replace(seen, seen + 1));
    }
    if (is_complete(Warp::broadcast(seen))) return false;
    Warp::sync();
    if (Warp::thread() == 0) store_release(departures() + seen % 256, grid_.block + 1);
    return true;
  }

  /// The blocks whose work falls to this warp: all that have left if it was the last to start, and otherwise none.
  /// Call it once, after Grid::pdl_wait.
  TUTTI_HD BlockSet inherit() const {
    BlockSet blocks;
    if (!is_heir()) return blocks;
    const std::uint64_t left = Warp::broadcast(on_arrival());
    for (std::uint64_t i = 0, entry = 0; i < left; ++i) {
      while ((entry = load_acquire(departures() + i)) == 0) continue;  // Its warp is running, and about to write it.
      blocks.add(BlockSet(static_cast<int>(entry) - 1));
    }
    Warp::sync();
    if (Warp::thread() != 0) return blocks;
    fetch_add_local(tally(), -left);
    for (std::uint64_t i = 0; i < left; ++i) store_release(departures() + i, 0);
    return blocks;
  }

 private:
  static constexpr int kArrivalShift = 56;

  TUTTI_HD static bool is_complete(std::uint64_t tally) { return tally >> kArrivalShift == 0; }
  TUTTI_HD std::uint64_t arrival() const {
    return static_cast<std::uint64_t>(grid_.block == 0 ? 257 - grid_.blocks : 1) << kArrivalShift;
  }
  /// The tally as this warp left it. Only thread 0 has it.
  TUTTI_HD std::uint64_t on_arrival() const { return before_arrival_ + arrival(); }
  TUTTI_HD std::uint64_t* tally() const { return registers_ + std::ptrdiff_t{grid_.warp_in_block} * kWordsPerWarp; }
  TUTTI_HD std::uint64_t* departures() const { return tally() + 1; }

  TUTTI_HD bool replace(std::uint64_t expected, std::uint64_t wanted) const {
#ifdef __CUDA_ARCH__
    return atomicCAS(reinterpret_cast<unsigned long long*>(tally()), expected, wanted) == expected;
#else
    return __atomic_compare_exchange_n(tally(), &expected, wanted, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
#endif
  }

  std::uint64_t* registers_;
  Grid grid_;
  std::uint64_t before_arrival_ = 0;
};

}  // namespace tutti
