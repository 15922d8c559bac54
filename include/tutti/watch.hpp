// How every wait, in a kernel or on the host backend, learns that it must give up.
#pragma once
#include <tutti/portable.hpp>

#ifndef __CUDACC_RTC__
#include <sched.h>
#include <unistd.h>
#endif

namespace tutti {

/// The abort handle: a communicator's abort flag, and the words in which a wait tells the watchdog whom it awaits. Both
/// are in host memory that the device can reach. Trivially copyable.
struct Watch {
  static constexpr std::uint64_t kWaiting = 1;
  static constexpr std::uint64_t kDisagrees = 2;  ///< The rank gave the same call other windows or offsets.

  const std::uint64_t* stop;  ///< The host sets it after a fault, an abort or a revoke, and never clears it.
  std::uint64_t* awaited;     ///< One word a rank. A long wait keeps setting it, and the watchdog clears it.

  TUTTI_HD bool stopped() const { return load_relaxed(stop) != 0; }
  TUTTI_HD void report_waiting_for(int rank) const { store_relaxed(awaited + rank, kWaiting); }
  TUTTI_HD void report_disagreement_with(int rank) const { store_relaxed(awaited + rank, kDisagrees); }
};
using AbortHandle = Watch;

/// A spin-wait: paces one polling loop.
class Patience {
 public:
  /// Call after each poll that failed. Returns true now and then, when it is time to check the abort flag.
  TUTTI_HD bool should_check_abort() {
    ++polls_;
#ifdef __CUDA_ARCH__
    return polls_ % kDevicePollsPerCheck == 0;
#else
    if (polls_ < kHostSpins) return false;
    // There may be more ranks than cores, so let the awaited one run.
    if (polls_ < kHostSpins + kHostYields) {
      sched_yield();
      return false;
    }
    usleep(kHostNapMicroseconds);
    return true;
#endif
  }

  TUTTI_HD bool wears_thin() { return should_check_abort(); }

  /// The whole of a simple wait: `while (!ready()) if (!spin.keep_waiting(watch, peer)) return false;`
  TUTTI_HD bool keep_waiting(const AbortHandle& watch, int rank) {
    if (!should_check_abort()) return true;
    watch.report_waiting_for(rank);
    return !watch.stopped();
  }

 private:
  static constexpr unsigned kDevicePollsPerCheck = 4096;  // A check crosses PCIe; this is one every few milliseconds.
  static constexpr unsigned kHostSpins = 512;
  static constexpr unsigned kHostYields = 2048;
  static constexpr unsigned kHostNapMicroseconds = 100;

  unsigned polls_ = 0;
};
using SpinWait = Patience;

}  // namespace tutti
