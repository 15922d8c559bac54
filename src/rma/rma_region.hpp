// Registered memory: a region that peers reach in whichever way they can.
#pragma once
#include "rma/rma_context.hpp"
#include "transport/memory/region.hpp"

namespace tutti {

/// Published to its host and NVLink domain and registered with the network where its memory allows, and always open to
/// staging.
class RmaRegion final : public Region {
 public:
  /// Allocates zeroed memory.
  RmaRegion(RmaContext& rma, std::size_t bytes, Place place);
  /// The user's memory, of any kind.
  RmaRegion(RmaContext& rma, void* base, std::size_t bytes);
  ~RmaRegion() override;

 private:
  void open();

  RmaContext& rma_;
};

/// Returns it mapped if it can be. Otherwise the network or staging serves.
PeerRegion mapped_if_possible(RmaContext& rma, PeerRegion region);

inline StagedRmaClient::RemoteAddress address_in(const PeerRegion& region, std::size_t offset) {
  return {region.info().rank, region.info().number, offset};
}

}  // namespace tutti
