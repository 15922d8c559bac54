#include "comm/primitives/region.hpp"

#include "base/log.hpp"
#include "comm/limits.hpp"

namespace tutti {
namespace {

/// The user's host memory, in the form that the network exposes.
class BorrowedMemory : public Memory {
 public:
  BorrowedMemory(std::byte* data, std::size_t size) : data_(data), size_(size) {}

  std::byte* data() const override { return data_; }
  std::size_t size() const override { return size_; }
  bool on_gpu() const override { return false; }
  Descriptor share() const override { return {}; }
  void release() override {}
  void restore(const Descriptor& /*shared*/) override {}

 private:
  std::byte* data_;
  std::size_t size_;
};

std::string key_of(const RegionCard& card) { return text("region/{}", card.number); }

}  // namespace

std::size_t checked_size(std::size_t bytes) {
  if (bytes == 0 || bytes > kMostBytes)
    fail(ncclInvalidArgument, "the size is {}; it must be from 1 to {} bytes", bytes, kMostBytes);
  return bytes;
}

void check_within(const RegionCard& region, std::size_t offset, std::size_t bytes) {
  if (offset > region.bytes || bytes > region.bytes - offset)
    fail(ncclInvalidArgument, "{} bytes at offset {} lie outside the {} bytes of rank {}", bytes, offset, region.bytes,
         region.rank);
}

Region::Region(Home& home, std::size_t bytes, Place place)
    : home_(home),
      memory_(home.device.allocate(checked_size(bytes), place)),
      card_{
          .on_host = !memory_->on_gpu(), .bytes = bytes, .base = memory_->data(), .allocation_bytes = memory_->size()} {
  open(memory_->share());
}

Region::Region(Home& home, void* base, std::size_t bytes)
    : home_(home),
      card_{.on_host = home.device.info().backend == Backend::Host,
            .bytes = checked_size(bytes),
            .base = static_cast<std::byte*>(base)} {
  if (card_.on_host) memory_ = std::make_shared<BorrowedMemory>(card_.base, bytes);
  std::optional<Allocation> allocation = home.device.share_allocation(base);
  if (allocation && card_.base + bytes <= allocation->base + allocation->bytes) {
    card_.offset = card_.base - allocation->base;
    card_.allocation_bytes = allocation->bytes;
  }
  open(card_.allocation_bytes > 0 ? std::move(allocation->shared) : Descriptor());
}

void Region::open(Descriptor shared) {
  card_.rank = home_.control.rank();
  card_.number = home_.courier.depot().admit({card_.base, card_.bytes}, card_.on_host);
  if (shared) home_.control.publish(key_of(card_), {}, std::move(shared));
  Network* const network = home_.network();
  if (network == nullptr || !memory_ || (memory_->on_gpu() && network->payload_place() != Place::Device)) return;
  try {
    card_.exposed = network->expose(*memory_);
  } catch (const Error& error) {
    log::warn("{} bytes of registered memory will be staged: {}", card_.bytes, error.what());
  }
}

Region::~Region() {
  withdraw();
  home_.courier.depot().dismiss(card_.number);
  if (card_.exposed) home_.network()->conceal(*card_.exposed);
}

void Region::withdraw() { home_.control.withdraw(key_of(card_)); }

PeerRegion::PeerRegion(Home& home, const RegionCard& card) : card_(card) {
  if (card.rank == home.control.rank()) {
    data_ = card.base;
    return;
  }
  if (card.allocation_bytes == 0 || !home.is_neighbour(card.rank) || !(card.on_host || home.shares_device_memory()))
    return;
  const Descriptor shared = home.control.look_up(card.rank, key_of(card), home.fault).descriptor;
  try {
    mapping_ = home.device.map(shared, card.allocation_bytes, card.on_host ? Place::Host : Place::Device);
    data_ = mapping_->data() + card.offset;
  } catch (const Error& error) {
    log::warn("registered memory of rank {} will be staged: {}", card.rank, error.what());
  }
}

}  // namespace tutti
