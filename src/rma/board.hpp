// A board is an array of lines, one for each semaphore. A rank has one board in host memory, which is the only kind
// that the network can signal, and one in device memory. A semaphore has the same line in both.
#pragma once
#include "rma/region.hpp"

namespace tutti {

/// The first lines belong to the ranks, for ncclSignal. No line is used twice, so a late signal harms nobody.
struct alignas(64) Line {
  std::uint64_t inbound;  ///< The peer writes it.
  std::uint64_t fence;    ///< The peer writes it, and reads it back to learn that its writes have landed.
  std::uint64_t sent;
  std::uint64_t consumed;
};

inline constexpr int kMaxSemaphores = 16384;

struct Boards {
  Boards(Home& home, std::size_t bytes) : host(home, bytes, Place::Host), device(home, bytes, Place::Device) {}

  struct Infos {
    RegionInfo host;
    RegionInfo device;
  };
  Infos infos() const { return {host.info(), device.info()}; }

  Region host;
  Region device;
};

template <class AnyRegion>
Line& line_of(const AnyRegion& board, int line) {
  return reinterpret_cast<Line*>(board.data())[line];
}

}  // namespace tutti
