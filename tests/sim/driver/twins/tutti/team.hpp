// A block has as many threads as it would have warps on a GPU.
#pragma once
#pragma GCC system_header
#include <tutti/portable.hpp>

#define Block OneThreadBlock
#include_next <tutti/team.hpp>
#undef Block

namespace tutti {

struct Block {
  static int thread() { return sim::warp_in_block(); }
  static int threads() { return sim::warps_in_block(); }
  static int warp() { return thread(); }
  static int warps() { return threads(); }
  static void sync() { sim::sync_block(true); }
  static bool all(bool vote) { return sim::sync_block(vote); }
};

}  // namespace tutti
