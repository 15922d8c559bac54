// Memory on every rank that the others write and read from the host, with notifications, in the manner of GASPI.
#pragma once
#include "rma/primitives.hpp"

namespace tutti {

/// Safe to use from any thread.
class Segment {
 public:
  /// Collective.
  Segment(Primitives& primitives, std::size_t bytes, Place place);

  std::byte* data() const { return memory_.own()->data(); }

  void write(std::size_t offset, int peer, std::size_t peer_offset, std::size_t bytes);
  void read(std::size_t offset, int peer, std::size_t peer_offset, std::size_t bytes);
  void notify(int peer, int id, std::uint64_t value);

  struct Notification {
    int id;
    std::uint64_t value;
  };
  /// Takes one of `count` notifications from `first` on, or nothing after `seconds`.
  std::optional<Notification> wait(int peer, int first, int count, double seconds);

 private:
  Primitives& primitives_;
  SharedRegion memory_;
  SharedRegion notifications_;
};

}  // namespace tutti
