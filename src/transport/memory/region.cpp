#include "transport/memory/region.hpp"

#include <atomic>

#include "backend/host_memory.hpp"
#include "base/limits.hpp"

namespace tutti {
namespace {

/// The user's memory, in the form that the network registers.
class BorrowedMemory : public Memory {
 public:
  BorrowedMemory(const Device& device, std::byte* data, std::size_t size) : device_(device), data_(data), size_(size) {}

  std::byte* data() const override { return data_; }
  std::size_t size() const override { return size_; }
  bool on_gpu() const override { return device_.info().backend == Backend::Cuda; }
  Descriptor share() const override { return {}; }
  Descriptor dma_buf() const override { return device_.dma_buf(data_, size_); }
  bool can_be_staged() const override { return true; }
  void release() override {}
  void restore(const MemoryHandle& /*shared*/) override {}

 private:
  const Device& device_;
  std::byte* data_;
  std::size_t size_;
};

std::string key_of(const RegionInfo& info) { return text("region/{}", info.number); }

std::uint64_t next_number() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

}  // namespace

std::size_t checked_size(std::size_t bytes) {
  if (bytes == 0 || bytes > kMostBytes)
    fail(ncclInvalidArgument, "the size is {}; it must be from 1 to {} bytes", bytes, kMostBytes);
  return bytes;
}

void check_within(const RegionInfo& region, std::size_t offset, std::size_t bytes) {
  if (!lies_within(offset, bytes, region.bytes))
    fail(ncclInvalidArgument, "{} bytes at offset {} lie outside the {} bytes of rank {}", bytes, offset, region.bytes,
         region.rank);
}

Region::Region(Control& control, Device& device, std::size_t bytes, Place place)
    : control_(control),
      device_(device),
      memory_(device.allocate(checked_size(bytes), place)),
      gpu_bytes_(memory_->gpu_bytes()),
      info_{.rank = control.rank(),
            .place = place,
            .on_host = !memory_->on_gpu(),
            .number = next_number(),
            .bytes = bytes,
            .base = memory_->data(),
            .allocation_bytes = memory_->size()} {}

Region::Region(Control& control, Device& device, void* base, std::size_t bytes)
    : control_(control),
      device_(device),
      info_{.rank = control.rank(),
            .place = Place::Device,
            .on_host = device.info().backend == Backend::Host,
            .number = next_number(),
            .bytes = checked_size(bytes),
            .base = static_cast<std::byte*>(base)} {
  if (info_.on_host) memory_ = std::make_unique<BorrowedMemory>(device, info_.base, bytes);
  std::optional<Allocation> allocation = device.share_allocation(base);
  if (!allocation || info_.base + bytes > allocation->base + allocation->bytes) return;
  info_.offset = info_.base - allocation->base;
  info_.allocation_bytes = allocation->bytes;
  users_allocation_ = std::move(allocation->shared);
  if (allocation->allows_gpudirect && info_.offset % host_page_bytes() == 0)
    memory_ = std::make_unique<BorrowedMemory>(device, info_.base, round_up(bytes, host_page_bytes()));
}

Region::~Region() { withdraw(); }

void Region::publish(bool to_domain) {
  if (info_.allocation_bytes == 0) return;
  const auto fabric_handle = to_domain && !info_.on_host ? device_.share_with_domain(data()) : std::nullopt;
  info_.reaches_domain = fabric_handle.has_value();
  publish_handle(control_, key_of(info_), users_allocation_ ? std::move(users_allocation_) : memory_->share(),
                 fabric_handle);
}

void Region::withdraw() { control_.withdraw(key_of(info_)); }

void publish_handle(Control& control, const std::string& key, Descriptor descriptor,
                    const std::optional<FabricHandle>& fabric_handle) {
  control.publish(key, fabric_handle ? to_bytes(*fabric_handle) : Bytes(), std::move(descriptor));
}

MemoryHandle look_up_handle(Control& control, int peer, const std::string& key, const Fault& fault) {
  Control::Published published = control.look_up(peer, key, fault);
  if (published.descriptor || published.value.empty()) return std::move(published.descriptor);
  return from_bytes<FabricHandle>(published.value);
}

PeerRegion::PeerRegion(const Control& control, const RegionInfo& info)
    : info_(info), data_(info.rank == control.rank() ? info.base : nullptr) {}

MemoryHandle PeerRegion::fetch_handle(Control& control, const Fault& fault) const {
  return look_up_handle(control, info_.rank, key_of(info_), fault);
}

std::optional<Error> PeerRegion::map(Control& control, Device& device, const Fault& fault) {
  const MemoryHandle shared = fetch_handle(control, fault);
  try {
    mapping_ = device.map(shared, info_.allocation_bytes, info_.place);
  } catch (const Error& error) {
    return error;
  }
  data_ = mapping_->data() + info_.offset;
  return {};
}

void PeerRegion::release() {
  if (mapping_) mapping_->release();
}

void PeerRegion::restore(Control& control, const Fault& fault) {
  if (mapping_) mapping_->restore(fetch_handle(control, fault));
}

}  // namespace tutti
