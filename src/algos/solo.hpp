// With one rank every call is a copy, multiplied by PreMulSum's scalar if there is one.
#pragma once
#include "algos/reducers.hpp"
#include "backend/kernel.hpp"

namespace tutti {

struct SoloKernel {
  using Arguments = Call;

  TUTTI_HD static void run(const Grid& grid, const Call& call) {
    grid.await_predecessor();
    const Crew crew = grid.crew();
    const AnyReducer reducer(call, 1);
    if (!reducer.alters_input()) return copy_rows(call.recv, call.send, call.bytes(), crew.warp, crew.warps);
    for (std::int64_t at = std::int64_t{crew.warp} * kRowBytes; at < call.bytes();
         at += std::int64_t{crew.warps} * kRowBytes) {
      Row row{};
      Rows<PlainRows>(call.send + at, call.bytes() - at).load(row);
      reducer.prepare(row);
      Rows<PlainRows>(call.recv + at, call.bytes() - at).store(row);
    }
  }
};

}  // namespace tutti
