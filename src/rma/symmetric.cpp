#include "rma/symmetric.hpp"

#include <algorithm>

namespace tutti {

Symmetric::Symmetric(Primitives& primitives, std::unique_ptr<Region> own) : own_(std::move(own)) {
  Home& home = primitives.home();
  for (const Bytes& info : home.control.all_gather(to_bytes(own_->info()), home.fault)) {
    const int rank = regions_.emplace_back(home, from_bytes<RegionInfo>(info)).info().rank;
    if (home.is_neighbour(rank)) primitives.connection(rank);
  }
  const bool maps_all = std::ranges::all_of(regions_, [](const PeerRegion& region) { return region.data(); });
  if (!maps_all) home.courier.prepare_for_kernels();
  is_mapped_ = std::ranges::all_of(home.control.all_gather(to_bytes(maps_all), home.fault), from_bytes<bool>);
  own_->withdraw();
}

std::size_t Symmetric::least_bytes() const {
  return std::ranges::min_element(regions_, {}, [](const PeerRegion& region) { return region.info().bytes; })
      ->info()
      .bytes;
}

}  // namespace tutti
