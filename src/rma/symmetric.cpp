#include "rma/symmetric.hpp"

#include <algorithm>

namespace tutti {

Symmetric::Symmetric(Primitives& primitives, std::unique_ptr<Region> own) : own_(std::move(own)) {
  RmaContext& rma = primitives.rma();
  for (const Bytes& info : rma.control.all_gather(to_bytes(own_->info()), rma.fault)) {
    const int rank = regions_.emplace_back(rma, from_bytes<RegionInfo>(info)).info().rank;
    if (rma.is_neighbour(rank)) primitives.connection(rank);
  }
  const bool maps_all = std::ranges::all_of(regions_, [](const PeerRegion& region) { return region.data(); });
  if (!maps_all) rma.staged.prepare_for_kernels();
  is_mapped_ = std::ranges::all_of(rma.control.all_gather(to_bytes(maps_all), rma.fault), from_bytes<bool>);
  own_->withdraw();
}

std::size_t Symmetric::least_bytes() const {
  return std::ranges::min_element(regions_, {}, [](const PeerRegion& region) { return region.info().bytes; })
      ->info()
      .bytes;
}

}  // namespace tutti
