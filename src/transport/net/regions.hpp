// The memory that a rank has registered with the network. Every offset, a kernel's or a peer's, is checked here.
#pragma once
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tutti {

/// Names memory that a rank has registered. Trivially copyable, to be sent to peers.
using RegionId = std::uint32_t;

class Regions {
 public:
  /// Ids are never reused, so a late write cannot land in newer memory.
  RegionId add(std::span<std::byte> memory, bool on_gpu = false);
  void remove(RegionId region);

  /// Null if the region has been deregistered. An unknown region, or a range that leaves it, is an Error.
  std::byte* locate(RegionId region, std::uint64_t offset, std::uint64_t bytes) const;

  /// The same for memory that must still be there.
  std::byte* require(RegionId region, std::uint64_t offset, std::uint64_t bytes) const;

  /// Stores `value` in a semaphore, and so releases all that this thread wrote or saw before.
  void signal(RegionId region, std::uint64_t offset, std::uint64_t value) const;

 private:
  struct Region {
    std::byte* data;
    std::size_t size;
    bool on_gpu;
  };
  std::vector<Region> regions_;
};

/// An Error unless `bytes` at `offset` lie within a region of `size`.
void check_range(std::uint64_t offset, std::uint64_t bytes, std::uint64_t size);

/// An Error unless a semaphore may lie at `offset` of a region of `size`.
void check_semaphore(std::uint64_t offset, std::uint64_t size);

}  // namespace tutti
