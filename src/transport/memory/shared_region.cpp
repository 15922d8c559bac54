#include "transport/memory/shared_region.hpp"

#include <algorithm>

namespace tutti {

SharedRegion::SharedRegion(Control& control, std::unique_ptr<Region> own, const Fault& fault) : own_(std::move(own)) {
  parts_.reserve(control.size());
  for (const Bytes& info : control.all_gather(own_ ? to_bytes(own_->info()) : Bytes(), fault))
    parts_.push_back(info.empty() ? PeerRegion() : PeerRegion(control, from_bytes<RegionInfo>(info)));
}

bool SharedRegion::maps(std::span<const int> ranks) const {
  return std::ranges::all_of(ranks, [this](int rank) { return of(rank).data() != nullptr; });
}

std::size_t SharedRegion::least_bytes() const {
  return std::ranges::min_element(parts_, {}, [](const PeerRegion& part) { return part.info().bytes; })->info().bytes;
}

void SharedRegion::release(Device& device, std::size_t bytes_to_keep) {
  if (own_) {
    kept_.resize(bytes_to_keep);
    device.copy(kept_.data(), own_->data(), kept_.size());
    own_->memory()->release();
  }
  for (PeerRegion& part : parts_) part.release();
}

void SharedRegion::restore(Control& control, Device& device, const Fault& fault) {
  if (own_) {
    const std::vector<std::byte> kept = std::exchange(kept_, {});
    own_->memory()->restore({});
    device.copy(own_->data(), kept.data(), kept.size());
    own_->publish();
  }
  control.all_gather({}, fault);
  for (PeerRegion& part : parts_) part.restore(control, fault);
  control.all_gather({}, fault);
  if (own_) own_->withdraw();
}

}  // namespace tutti
