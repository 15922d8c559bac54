// Peer access can be advertised and yet stores vanish or loads fail (ACS, an IOMMU), and a copy engine may take another
// route than a kernel. So at init a kernel stores a row in each peer's first and last pages, and loads it back.
#pragma once
#include <vector>

#include "backend/device.hpp"

namespace tutti {

class Probe {
 public:
  /// Loads the kernel, which fails if the build does not suit the GPU or the driver.
  static void load(Device& device);

  /// The size of memory that has room for the probe after its first `bytes`.
  static std::size_t with_room(std::size_t bytes, std::size_t ranks);

  /// `memory` has each rank's, of that size, or null where there is none to try. This rank's is `memory[self]`.
  Probe(Device& device, std::vector<std::byte*> memory, int self, std::size_t bytes, std::uint64_t seed);

  void store_and_load() const;

  struct Failure {
    int peer;
    bool is_load;  ///< Of this rank's. Otherwise the peer's store has not arrived.
  };
  /// Once every peer has stored and loaded. It leaves the memory's first `bytes` zeroed again.
  std::vector<Failure> finish() const;

 private:
  /// Each has a row for every rank. The first lies at the start of the memory, and the others after its `bytes`.
  enum Area { kFirst, kLast, kLoadedFirst, kLoadedLast, kPatterns, kAreas };

  std::byte* row(int owner, Area area, int rank) const;
  std::vector<std::uint64_t> pattern(int rank) const;
  std::vector<int> peers() const;

  Device& device_;
  std::vector<std::byte*> memory_;
  int self_;
  std::size_t end_;
  std::uint64_t seed_;
};

}  // namespace tutti
