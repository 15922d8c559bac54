// ncclPutSignal, ncclSignal and ncclWaitSignal: a put, a signal and a wait, any of which may be left out.
#pragma once
#include <tutti/port.hpp>
#include <tutti/semaphore.hpp>

#include "backend/kernel.hpp"

namespace tutti {

struct OneSidedArguments {
  const std::uint64_t* broken;
  Port port;
  std::uint64_t target = 0;
  std::uint64_t source = 0;
  std::uint64_t bytes = 0;
  DeviceSemaphore semaphore;
  bool signals = false;  ///< Only in a launch of one block, since blocks do not wait for each other.
  std::uint64_t awaits = 0;
};

struct OneSidedKernel {
  using Arguments = OneSidedArguments;

  TUTTI_HD static void run(const Grid& grid, const Arguments& call) {
    grid.pdl_wait();
    if (!Block::all(load_relaxed(call.broken) == 0)) return;
    const std::uint64_t share = round_up(divide_up(call.bytes, grid.blocks), kRowBytes), start = grid.block * share;
    if (start < call.bytes &&
        !call.port.put(call.target + start, call.source + start, lesser(share, call.bytes - start)))
      return;
    if (Block::thread() != 0) return;
    // The signal follows the put to the same peer, so once it has left, the put's source may be overwritten.
    if (call.signals && call.semaphore.signal()) call.semaphore.flush();
    if (call.awaits > 0) call.semaphore.wait(call.awaits);
  }
};

extern const KernelVariant one_sided_kernel[];

}  // namespace tutti
