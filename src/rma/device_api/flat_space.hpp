// Maps the parts of a window at equal strides, so that a kernel finds a peer's part by arithmetic:
//
//   | member 0: A B . . . | member 1: A B . . . | member 2: A B . . . |      a slab, with windows A and B
//   <-- stride, 4 GiB --->
//
// Windows share slabs, since a slab for each would use up the address space after a few thousand.
#pragma once
#include <mutex>
#include <span>
#include <vector>

#include "backend/device.hpp"

namespace tutti {

/// Safe to use from any thread.
class FlatSpace {
 public:
  explicit FlatSpace(Device& device) : device_(device) {}

  /// One member's part of a window.
  struct Part {
    MemoryHandle allocation;
    std::size_t allocation_bytes;
    std::size_t offset;
  };

  struct Mapping {
    std::byte* base = nullptr;  ///< Of the first member's part.
    std::size_t stride = 0;
    std::shared_ptr<void> owner;  ///< Unmaps it. It must not outlive the FlatSpace.
  };

  /// There must be equally many parts each time. Throws if they cannot be mapped, or lined up.
  Mapping map(std::span<const Part> parts);

 private:
  struct Slab;
  class Extent;

  std::shared_ptr<Extent> take(std::size_t bytes, std::size_t members);

  Device& device_;
  std::mutex mutex_;  // Also guards what is taken in each slab.
  std::vector<std::weak_ptr<Slab>> slabs_;
};

}  // namespace tutti
