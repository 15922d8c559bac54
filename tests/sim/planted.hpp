// A kernel that does what it is told, right or wrong, for the tests of the rules.
#pragma once
#include <tutti/packet.hpp>
#include <tutti/watch.hpp>

#include "backend/kernel.hpp"
#include "transport/memory/multimem.hpp"

namespace tutti {

struct PlantedKernel {
  enum class Deed { StoreRow, LoadRow, StoreLine, Poll, CountWarps, AwaitLastBlock, StoreToAll, StoreToAllAfterAPoll };

  struct Arguments {
    Deed deed;
    std::byte* target;
    std::uint64_t* result;  ///< In the GPU's own memory.
  };

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    auto* const word = reinterpret_cast<std::uint64_t*>(arguments.target);
    Row row{{1}};
    if (arguments.deed == Deed::StoreRow) PlainRows::write(arguments.target, row);
    if (arguments.deed == Deed::StoreLine) LinePackets::write(arguments.target, row, 1);
    if (arguments.deed == Deed::Poll) *arguments.result = load_acquire(word);
    if (arguments.deed == Deed::CountWarps) count_warps(grid, arguments.result);
    if (arguments.deed == Deed::AwaitLastBlock) await_last_block(grid, word, arguments.result);
    if (arguments.deed >= Deed::StoreToAll) {
      Multimem::fence();
      if (arguments.deed == Deed::StoreToAllAfterAPoll) load_acquire(arguments.result);
      Multimem::store(arguments.target, row, kRowBytes);
    }
    if (arguments.deed != Deed::LoadRow) return;
    PlainRows::read(row, arguments.target);
    if (Block::thread() == 0) *arguments.result = row.word[0];
  }

 private:
  /// Each warp marks a place in shared memory, and after a barrier the first adds them up.
  TUTTI_HD static void count_warps(const Grid& grid, std::uint64_t* total) {
    struct Marks {
      int of_warp[kMaxWarpsPerBlock];
    };
    BlockShared<Marks> marks;
    (*marks).of_warp[grid.warp_in_block] = 1;
    Block::sync();
    for (int warp = 0; Block::thread() == 0 && warp < Block::warps(); ++warp)
      fetch_add_local(total, (*marks).of_warp[warp]);
  }

  /// Wrong, unless all blocks are resident. The first block soon gives up, and says whether it heard.
  TUTTI_HD static void await_last_block(const Grid& grid, std::uint64_t* flag, std::uint64_t* heard) {
    if (grid.block == grid.blocks - 1) store_release(flag, 1);
    if (grid.block != 0) return;
    for (SpinWait spin; load_acquire(flag) == 0;)
      if (spin.should_check_abort()) return;
    *heard = 1;
  }
};

}  // namespace tutti
