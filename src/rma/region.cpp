#include "rma/region.hpp"

#include "base/limits.hpp"
#include "base/log.hpp"

namespace tutti {
namespace {

/// The user's host memory, in the form that the network registers.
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

std::string key_of(const RegionInfo& info) { return text("region/{}", info.number); }

}  // namespace

std::size_t checked_size(std::size_t bytes) {
  if (bytes == 0 || bytes > kMostBytes)
    fail(ncclInvalidArgument, "the size is {}; it must be from 1 to {} bytes", bytes, kMostBytes);
  return bytes;
}

void check_within(const RegionInfo& region, std::size_t offset, std::size_t bytes) {
  if (offset > region.bytes || bytes > region.bytes - offset)
    fail(ncclInvalidArgument, "{} bytes at offset {} lie outside the {} bytes of rank {}", bytes, offset, region.bytes,
         region.rank);
}

Region::Region(RmaContext& rma, std::size_t bytes, Place place)
    : rma_(rma),
      memory_(rma.device.allocate(checked_size(bytes), place)),
      info_{
          .on_host = !memory_->on_gpu(), .bytes = bytes, .base = memory_->data(), .allocation_bytes = memory_->size()} {
  open(memory_->share());
}

Region::Region(RmaContext& rma, void* base, std::size_t bytes)
    : rma_(rma),
      info_{.on_host = rma.device.info().backend == Backend::Host,
            .bytes = checked_size(bytes),
            .base = static_cast<std::byte*>(base)} {
  if (info_.on_host) memory_ = std::make_shared<BorrowedMemory>(info_.base, bytes);
  std::optional<Allocation> allocation = rma.device.share_allocation(base);
  if (allocation && info_.base + bytes <= allocation->base + allocation->bytes) {
    info_.offset = info_.base - allocation->base;
    info_.allocation_bytes = allocation->bytes;
  }
  open(info_.allocation_bytes > 0 ? std::move(allocation->shared) : Descriptor());
}

void Region::open(Descriptor shared) {
  info_.rank = rma_.control.rank();
  info_.number = rma_.staged.server().register_region({info_.base, info_.bytes}, info_.on_host);
  if (shared) rma_.control.publish(key_of(info_), {}, std::move(shared));
  Network* const network = rma_.network();
  if (network == nullptr || !memory_ || (memory_->on_gpu() && network->payload_place() != Place::Device)) return;
  try {
    info_.net_region = network->register_region(*memory_);
  } catch (const Error& error) {
    log::warn("{} bytes of registered memory will be staged: {}", info_.bytes, error.what());
  }
}

Region::~Region() {
  withdraw();
  rma_.staged.server().deregister_region(info_.number);
  if (info_.net_region) rma_.network()->deregister_region(*info_.net_region);
}

void Region::withdraw() { rma_.control.withdraw(key_of(info_)); }

PeerRegion::PeerRegion(RmaContext& rma, const RegionInfo& info) : info_(info) {
  if (info.rank == rma.control.rank()) {
    data_ = info.base;
    return;
  }
  if (info.allocation_bytes == 0 || !rma.is_neighbour(info.rank) || !(info.on_host || rma.shares_device_memory()))
    return;
  const Descriptor shared = rma.control.look_up(info.rank, key_of(info), rma.fault).descriptor;
  try {
    mapping_ = rma.device.map(shared, info.allocation_bytes, info.on_host ? Place::Host : Place::Device);
    data_ = mapping_->data() + info.offset;
  } catch (const Error& error) {
    log::warn("registered memory of rank {} will be staged: {}", info.rank, error.what());
  }
}

}  // namespace tutti
