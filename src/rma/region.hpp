// Registered memory, as its owner and as a peer see it.
#pragma once
#include "rma/rma_context.hpp"

namespace tutti {

/// What a peer needs to know of a region. Trivially copyable.
struct RegionInfo {
  int rank;
  bool on_host;
  std::uint64_t number;  ///< The owner's StagedRmaServer knows the region by it.
  std::size_t bytes;
  std::byte* base;                     ///< In the owner's process.
  std::size_t offset;                  ///< In the allocation.
  std::size_t allocation_bytes;        ///< Zero if the allocation cannot be mapped.
  std::optional<RegionId> net_region;  ///< If the network can reach it.
};

/// An ncclInvalidArgument unless `bytes` is a size that memory could have.
std::size_t checked_size(std::size_t bytes);

/// An ncclInvalidArgument unless the range lies within `region`.
void check_within(const RegionInfo& region, std::size_t offset, std::size_t bytes);

class Region {
 public:
  /// Allocates zeroed memory.
  Region(RmaContext& rma, std::size_t bytes, Place place);
  /// The user's memory, of any kind.
  Region(RmaContext& rma, void* base, std::size_t bytes);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  const RegionInfo& info() const { return info_; }
  std::byte* data() const { return info_.base; }
  /// Null for the user's memory on the cuda backend.
  const std::shared_ptr<Memory>& memory() const { return memory_; }

  /// Call once no further neighbour will open it. That frees a descriptor.
  void withdraw();

 private:
  void open(Descriptor shared);

  RmaContext& rma_;
  std::shared_ptr<Memory> memory_;
  RegionInfo info_;
};

/// Any rank's region. Its owner must keep it until this has been made.
class PeerRegion {
 public:
  PeerRegion(RmaContext& rma, const RegionInfo& info);

  const RegionInfo& info() const { return info_; }
  /// Null if it cannot be mapped.
  std::byte* data() const { return data_; }
  StagedRmaClient::RemoteAddress address(std::size_t offset) const { return {info_.rank, info_.number, offset}; }

 private:
  RegionInfo info_;
  std::unique_ptr<Memory> mapping_;
  std::byte* data_ = nullptr;
};

}  // namespace tutti
