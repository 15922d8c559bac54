#include "rma/device_api/flat_space.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <tutti/portable.hpp>

#include "base/error.hpp"
#include "base/first_fit.hpp"
#include "rma/device_api/abi.hpp"

namespace tutti {

struct FlatSpace::Slab {
  std::size_t stride;
  std::unique_ptr<AddressRange> range;
  FirstFit room;  ///< Within a stride.
};

/// The same offsets in each of a slab's strides, and what is mapped there.
class FlatSpace::Extent {
 public:
  /// The caller holds `mutex`.
  Extent(std::mutex& mutex, std::shared_ptr<Slab> slab, std::size_t start, std::size_t bytes)
      : mutex_(mutex), slab_(std::move(slab)), start_(start) {
    slab_->room.take(start, bytes);
  }
  Extent(const Extent&) = delete;
  Extent& operator=(const Extent&) = delete;

  ~Extent() {
    for (const auto& [offset, bytes] : mapped_) slab_->range->unmap(offset, bytes);
    const std::lock_guard lock(mutex_);
    slab_->room.give_back(start_);
  }

  std::byte* data() const { return slab_->range->data() + start_; }
  std::size_t stride() const { return slab_->stride; }

  void map(std::size_t member, std::size_t offset, const Part& part) {
    const std::size_t in_slab = member * stride() + start_ + offset;
    slab_->range->map(in_slab, part.allocation_bytes, part.allocation);
    mapped_.emplace(in_slab, part.allocation_bytes);
  }

 private:
  std::mutex& mutex_;
  std::shared_ptr<Slab> slab_;
  std::size_t start_;
  std::map<std::size_t, std::size_t> mapped_;
};

/// CUDA maps only whole allocations, so each is shifted until the window's start lies at the same offset in all.
FlatSpace::Mapping FlatSpace::map(std::span<const Part> parts) {
  const std::size_t page = device_.page_bytes();
  const std::size_t start = std::ranges::max_element(parts, {}, &Part::offset)->offset;
  std::size_t bytes = 0;
  for (const Part& part : parts) {
    if ((start - part.offset) % page != 0)
      fail(ncclInvalidUsage, "it starts {} bytes into its allocation on one rank, and {} on another", part.offset,
           start);
    bytes = std::max(bytes, start - part.offset + part.allocation_bytes);
  }
  const std::shared_ptr<Extent> extent = take(round_up(bytes, page), parts.size());
  for (std::size_t member = 0; member < parts.size(); ++member)
    extent->map(member, start - parts[member].offset, parts[member]);
  return {extent->data() + start, extent->stride(), extent};
}

std::shared_ptr<FlatSpace::Extent> FlatSpace::take(std::size_t bytes, std::size_t members) {
  const std::lock_guard lock(mutex_);
  std::erase_if(slabs_, std::mem_fn(&std::weak_ptr<Slab>::expired));
  for (const std::weak_ptr<Slab>& known : slabs_)
    if (const std::shared_ptr<Slab> slab = known.lock())
      if (const std::optional<std::size_t> start = slab->room.find(bytes))
        return std::make_shared<Extent>(mutex_, slab, *start, bytes);
  const std::size_t stride = round_up(bytes, nccl_abi::kStrideUnit);
  const auto slab = std::make_shared<Slab>(Slab{stride, device_.reserve(stride * members), FirstFit(stride)});
  slabs_.push_back(slab);
  return std::make_shared<Extent>(mutex_, slab, 0, bytes);
}

}  // namespace tutti
