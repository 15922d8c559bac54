// A signal pad is an array of slots, one for each semaphore. A rank has one pad in host memory, which is the only kind
// that the network can signal, and one in device memory. A semaphore has the same slot in both.
#pragma once
#include "rma/rma_region.hpp"

namespace tutti {

/// The first slots belong to the ranks, for ncclSignal. No slot is used twice, so a late signal harms nobody.
struct alignas(64) SignalSlot {
  std::uint64_t inbound;  ///< The peer writes it.
  std::uint64_t fence;    ///< The peer writes it, and reads it back to learn that its writes have landed.
  std::uint64_t sent;
  std::uint64_t consumed;
};

inline constexpr int kMaxSemaphores = 16384;

struct SignalPads {
  SignalPads(RmaContext& rma, std::size_t bytes) : host(rma, bytes, Place::Host), device(rma, bytes, Place::Device) {}

  struct Infos {
    RegionInfo host;
    RegionInfo device;
  };
  Infos infos() const { return {host.info(), device.info()}; }

  RmaRegion host;
  RmaRegion device;
};

template <class AnyRegion>
SignalSlot& slot_of(const AnyRegion& pad, int slot) {
  return reinterpret_cast<SignalSlot*>(pad.data())[slot];
}

}  // namespace tutti
