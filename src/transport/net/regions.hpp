// The memory that a rank has registered with the network. Every offset, a kernel's or a peer's, is checked here.
#pragma once
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tutti {

/// Names memory that a rank has registered. Trivially copyable, to be sent to peers.
using RegionId = std::uint32_t;

class Device;

class Regions {
 public:
  /// `device` is needed only for regions on a GPU.
  explicit Regions(Device* device = nullptr) : device_(device) {}

  /// Ids are never reused, so a late write cannot land in newer memory.
  RegionId add(std::span<std::byte> memory, bool on_gpu = false);
  void remove(RegionId region);

  /// Null if the region has been deregistered. An unknown region, or a range that leaves it, is an Error.
  std::byte* locate(RegionId region, std::uint64_t offset, std::uint64_t bytes) const;

  /// The same for memory that must still be there.
  std::byte* require(RegionId region, std::uint64_t offset, std::uint64_t bytes) const;

  bool is_on_gpu(RegionId region) const { return region < regions_.size() && regions_[region].on_gpu; }
  /// Copy from and to any region, a GPU's too. A write to one that has been deregistered is dropped.
  void read(RegionId region, std::uint64_t offset, std::span<std::byte> to) const;
  void write(RegionId region, std::uint64_t offset, std::span<const std::byte> from) const;

  /// Stores `value` in a semaphore, and so releases all that this thread wrote or saw before.
  void signal(RegionId region, std::uint64_t offset, std::uint64_t value) const;

 private:
  struct Region {
    std::byte* data;
    std::size_t size;
    bool on_gpu;
  };
  void copy(RegionId region, void* to, const void* from, std::size_t bytes) const;

  Device* device_;
  std::vector<Region> regions_;
};

/// An Error unless `bytes` at `offset` lie within a region of `size`.
void check_range(std::uint64_t offset, std::uint64_t bytes, std::uint64_t size);

/// An Error unless a semaphore may lie at `offset` of a region of `size`.
void check_semaphore(std::uint64_t offset, std::uint64_t size);

}  // namespace tutti
