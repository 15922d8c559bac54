// After a fault, outputs are filled with 0xFF bytes, a NaN in every float type. Some clients never ask for errors,
// and must not carry on with plausible numbers.
#pragma once
#include "backend/kernel.hpp"
#include "protocols/call.hpp"

namespace tutti {

/// Made by each warp that gives up.
///
/// In a launch that starts after the fault every warp gives up, and each fills its share. In the launch that the fault
/// cuts short some warps may have finished, so the first ever to give up waits for the others and fills everything.
class Poison {
 public:
  TUTTI_HD Poison(const Context& context, WarpGroup warp_group) : warp_group_(warp_group) {
    std::uint64_t earlier = 0;
    if (Warp::thread() == 0) {
      store_relaxed(context.broken, 1);
      earlier = fetch_add_local(context.failures, 1);
    }
    if (Warp::broadcast(earlier) != 0) return;
    warp_group_ = {0, 1};
#ifdef __CUDA_ARCH__
    for (int millisecond = 0; millisecond < kSettleMilliseconds; ++millisecond) __nanosleep(1000000);
#endif
  }

  TUTTI_HD void fill(std::byte* output, std::int64_t bytes) const {
    Row ones;
    std::memset(&ones, 0xff, sizeof ones);
    TUTTI_NO_UNROLL
    for (std::int64_t at = std::int64_t{warp_group_.warp} * kRowBytes; at < bytes;
         at += std::int64_t{warp_group_.warps} * kRowBytes)
      Rows<PlainRows>(output + at, bytes - at).store(ones);
  }

  TUTTI_HD void fill(const Call& call, const Context& context) const {
    fill(call.recv, call.output_bytes(context.rank, context.ranks));
  }

 private:
  static constexpr int kSettleMilliseconds = 10;

  WarpGroup warp_group_;
};

/// Poisons the outputs of a launch's calls.
TUTTI_HD_COLD void poison(const Context& context, WarpGroup warp_group, const Call* calls, int count) {
  const Poison poison(context, warp_group);
  for (int i = 0; i < count; ++i) poison.fill(calls[i], context);
}

}  // namespace tutti
