// The warp that runs before a call's copies, and the one that runs after them. Neither waits for a healthy peer.
#pragma once
#include "protocols/fifo.hpp"
#include "protocols/poison.hpp"

namespace tutti {

extern const KernelVariant before_copies_kernel[], after_copies_kernel[], before_message_kernel[],
    after_message_kernel[];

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

/// For a send or a receive.
struct MessageArguments {
  Context context;
  Call call;
  Fifo::End* ours;
  const Fifo::End* theirs;
};

struct BeforeMessageKernel {
  using Arguments = MessageArguments;

  TUTTI_HD static void run(const Grid& /*grid*/, const Arguments& arguments) {
    record(arguments.context, arguments.call.signature);
    if (Warp::thread() == 0) store_flag(arguments.ours->state, 0, true);
  }
};

struct AfterMessageKernel {
  using Arguments = MessageArguments;

  TUTTI_HD static void run(const Grid& grid, const Arguments& arguments) {
    const Context& context = arguments.context;
    const Signature& message = arguments.call.signature;
    const bool kept_its_turns = Warp::all(!arguments.ours->has_stopped());
    if (kept_its_turns && Warp::thread() == 0) store_flag(arguments.ours->state, 0, false);

    bool is_sound = kept_its_turns && context.is_healthy();
    // As above, only a wait makes the watchdog ask the peer.
    for (SpinWait spin; is_sound && arguments.theirs->is_spoiled();)
      is_sound = spin.keep_waiting(context.watch, message.peer);
    if (!Warp::all(is_sound)) poison(context, grid.warp_group(), &arguments.call, message.kind == Kind::Recv ? 1 : 0);
  }
};

}  // namespace tutti
