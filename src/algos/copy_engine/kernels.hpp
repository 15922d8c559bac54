// The warp that runs before a call's copies, and the one that runs after them. Neither waits for a healthy peer.
#pragma once
#include "protocols/poison.hpp"

namespace tutti {

extern const KernelVariant before_copies_kernel[], after_copies_kernel[];

struct CopiesArguments {
  Context context;
  Call call;
  const std::uint64_t* stopped_words[kMaxPeers];  ///< See StreamBarrier.
};

struct BeforeCopiesKernel {
  using Arguments = CopiesArguments;

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    grid.once([&] { record(arguments.context, arguments.call.signature); });
  }
};

/// Copies go on after a fault, on any rank, so what they brought may be anything.
struct AfterCopiesKernel {
  using Arguments = CopiesArguments;

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    const Context& context = arguments.context;
    const auto has_stopped = [&](int rank) { return load_relaxed(arguments.stopped_words[rank]) >> 32 != 0; };
    bool is_sound = context.is_healthy() && !has_stopped(context.rank);
    for (int rank = 0; is_sound && rank < context.ranks; ++rank) {
      is_sound = !has_stopped(rank);
      // An abort reaches a peer's watchdog only when that peer waits.
      for (SpinWait spin; !is_sound && spin.keep_waiting(context.watch, rank);) continue;
    }
    if (!Warp::all(is_sound)) poison(context, grid.warp_group(), &arguments.call, 1);
  }
};

}  // namespace tutti
