// A range of one rank's memory that others reach, as its owner and as a peer see it.
#pragma once
#include "backend/device.hpp"
#include "transport/bootstrap/control.hpp"
#include "transport/net/network.hpp"

namespace tutti {

/// What a peer needs to know of a region. Trivially copyable.
struct RegionInfo {
  int rank;
  Place place;
  bool on_host;          ///< On the host backend, whatever its place.
  std::uint64_t number;  ///< Never reused in the owner's process.
  std::size_t bytes;
  std::byte* base;                     ///< In the owner's process.
  std::size_t offset;                  ///< In the allocation.
  std::size_t allocation_bytes;        ///< Zero if the allocation cannot be mapped.
  bool reaches_domain = false;         ///< The other hosts of its NVLink domain can map it.
  std::optional<RegionId> net_region;  ///< If the network can reach it.
};

/// An ncclInvalidArgument unless `bytes` is a size that memory could have.
std::size_t checked_size(std::size_t bytes);

/// An ncclInvalidArgument unless the range lies within `region`.
void check_within(const RegionInfo& region, std::size_t offset, std::size_t bytes);

/// No peer reaches it until it is published or registered.
class Region {
 public:
  /// Allocates zeroed memory.
  Region(Control& control, Device& device, std::size_t bytes, Place place);
  /// The user's memory, of any kind.
  Region(Control& control, Device& device, void* base, std::size_t bytes);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  virtual ~Region();

  const RegionInfo& info() const { return info_; }
  std::byte* data() const { return info_.base; }
  /// Null for the user's memory on the cuda backend, unless it allows GPUDirect and starts on a page.
  Memory* memory() const { return memory_.get(); }
  /// What Tutti has allocated on the GPU for it.
  std::size_t gpu_bytes() const { return gpu_bytes_; }

  /// Lets neighbours map it, if it can be mapped, and perhaps the other hosts of its NVLink domain. That holds a file
  /// descriptor until withdraw().
  void publish(bool to_domain = false);
  void withdraw();
  /// It must have a memory(). The caller ends the Network first, or deregisters `net_region`.
  void register_with(Network& network) { info_.net_region = network.register_region(*memory_); }

 private:
  Control& control_;
  Device& device_;
  std::unique_ptr<Memory> memory_;
  std::size_t gpu_bytes_ = 0;
  Descriptor users_allocation_;  // Until it is published.
  RegionInfo info_;
};

// A handle as Control publishes it. Ranks of the publisher's host get the descriptor, and others the fabric handle.
void publish_handle(Control& control, const std::string& key, Descriptor descriptor,
                    const std::optional<FabricHandle>& fabric_handle);
MemoryHandle look_up_handle(Control& control, int peer, const std::string& key, const Fault& fault);

/// Any rank's region, this one's included.
class PeerRegion {
 public:
  /// Of a rank that has none.
  PeerRegion() = default;
  PeerRegion(const Control& control, const RegionInfo& info);

  const RegionInfo& info() const { return info_; }
  /// Null for another rank's, unless it has been mapped.
  std::byte* data() const { return data_; }

  /// Its owner must keep it published to this rank meanwhile. Returns the device's error if it cannot map the
  /// memory, and throws if the owner has gone.
  std::optional<Error> map(Control& control, Device& device, const Fault& fault);

  /// Of its whole allocation, on the same terms.
  MemoryHandle fetch_handle(Control& control, const Fault& fault) const;

  /// As Memory's. They do nothing unless it has been mapped.
  void release();
  void restore(Control& control, const Fault& fault);

 private:
  RegionInfo info_{};
  std::unique_ptr<Memory> mapping_;
  std::byte* data_ = nullptr;
};

}  // namespace tutti
