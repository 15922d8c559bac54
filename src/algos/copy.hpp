// With one rank every call is a copy, multiplied by PreMulSum's scalar if there is one.
#pragma once
#include "backend/kernel.hpp"
#include "protocols/reducers.hpp"

namespace tutti {

extern const KernelVariant copy_kernel[];

/// The kernel's arguments for a plain copy.
inline Call copying(std::byte* to, const std::byte* from, std::size_t bytes) {
  return {from, to, {.bytes = bytes, .kind = Kind::Broadcast}};
}

struct CopyKernel {
  using Arguments = Call;

  TUTTI_HD static void run(const Grid& grid, const Call& call) {
    grid.pdl_wait();
    const WarpGroup warp_group = grid.warp_group();
    const AnyReducer reducer(call, 1);
    if (!reducer.alters_input())
      return copy_rows(call.recv, call.send, call.bytes(), warp_group.warp, warp_group.warps);
    for (std::int64_t at = std::int64_t{warp_group.warp} * kRowBytes; at < call.bytes();
         at += std::int64_t{warp_group.warps} * kRowBytes) {
      Row row{};
      Rows<PlainRows>(call.send + at, call.bytes() - at).load(row);
      reducer.prepare(row);
      Rows<PlainRows>(call.recv + at, call.bytes() - at).store(row);
    }
  }
};

}  // namespace tutti
