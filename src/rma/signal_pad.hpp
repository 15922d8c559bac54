// A signal pad is an array of slots, one for each semaphore. A rank has one pad in host memory, which is the only kind
// that the network can signal, and one in device memory. A semaphore has the same slot in both.
#pragma once
#include "rma/rma_region.hpp"

namespace tutti {

/// The first slots belong to the ranks, for ncclSignal with index and context 0. The semaphores' follow, and then the
/// ranks' again for each other index and context. No slot is used twice, so a late signal harms nobody.
struct alignas(64) SignalSlot {
  std::uint64_t inbound;  ///< The peer writes it.
  std::uint64_t fence;    ///< The peer writes it, and reads it back to learn that its writes have landed.
  std::uint64_t sent;
  std::uint64_t consumed;
};

inline constexpr int kMaxSemaphores = 16384;

/// How many of each NCCL's one-sided calls may name.
struct SignalCounts {
  int contexts;
  int indices;

  bool operator==(const SignalCounts&) const = default;
};

struct SignalPads {
  SignalPads(RmaContext& rma, SignalCounts counts)
      : counts(counts),
        host(rma, bytes_for(rma.control.size(), counts), Place::Host),
        device(rma, host.info().bytes, Place::Device) {}

  static std::size_t bytes_for(std::int64_t ranks, SignalCounts counts) {
    constexpr std::int64_t kMostSlots = 1 << 22;
    const std::int64_t slots = ranks * counts.contexts * counts.indices;
    if (slots > kMostSlots)
      fail(ncclInvalidUsage, "ranks, numRmaCtx and numRmaSig multiply to {}; the limit is {}", slots, kMostSlots);
    return (slots + kMaxSemaphores) * sizeof(SignalSlot);
  }

  struct Infos {
    RegionInfo host;
    RegionInfo device;
    SignalCounts counts;
  };
  Infos infos() const { return {host.info(), device.info(), counts}; }

  SignalCounts counts;
  RmaRegion host;
  RmaRegion device;
};

template <class AnyRegion>
SignalSlot& slot_of(const AnyRegion& pad, int slot) {
  return reinterpret_cast<SignalSlot*>(pad.data())[slot];
}

}  // namespace tutti
