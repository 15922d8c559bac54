// One level of a reduction whose inputs have all reached this rank's own memory.
#pragma once
#include "protocols/poison.hpp"
#include "protocols/reducers.hpp"

namespace tutti {

extern const KernelVariant combine_kernel[];

struct CombineKernel {
  struct Arguments {
    Context context;
    Call call;  ///< The result goes to its `recv`.
    const std::byte* inputs[kMaxPeers];
    int members;
    Stage stage;
  };

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    const Call& call = arguments.call;
    const WarpGroup warp_group = grid.warp_group();
    grid.pdl_wait();
    if (!Warp::all(arguments.context.is_healthy()))
      return Poison(arguments.context, warp_group).fill(call.recv, call.bytes());

    const AnyReducer reducer(call, arguments.context.ranks, arguments.stage);
    for (int at = warp_group.warp * kRowBytes; at < call.bytes(); at += warp_group.warps * kRowBytes) {
      const auto rows_at = [&](const std::byte* start) { return Rows<PlainRows>(start + at, call.bytes() - at); };
      Row first{}, others[kMaxPeers - 1]{};
      rows_at(arguments.inputs[0]).load(first);
      TUTTI_UNROLL
      for (int member = 1; member < kMaxPeers; ++member)
        if (member < arguments.members) rows_at(arguments.inputs[member]).load(others[member - 1]);
      reducer.reduce(first, others, {0, arguments.members});
      rows_at(call.recv).store(first);
    }
  }
};

}  // namespace tutti
