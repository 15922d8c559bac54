// A communicator's one multicast object, to which its inboxes and windows are bound at offsets that all ranks share.
// An NVSwitch has only about a hundred objects, so a window must not take one of its own.
#pragma once
#include <mutex>

#include "base/first_fit.hpp"
#include "transport/memory/region.hpp"

namespace tutti {

/// Safe to use from any thread.
class Multicast {
 public:
  /// Collective. Each run of `team_size` ranks is a team with an object of its own, and has zeroed inboxes. Null on
  /// all ranks if any cannot have one, or if its check fails.
  static std::unique_ptr<Multicast> open(Control& control, Device& device, int team_size, std::size_t inbox_bytes,
                                         const Fault& fault);

  struct Binding {
    std::byte* address = nullptr;  ///< Stands for that range on every member. Null on all ranks if any was refused.
    std::string obstacle;          ///< Why.
    std::shared_ptr<void> owner;   ///< Unbinds it. It must not outlive the Multicast.
  };
  /// Collective. `own` is this rank's part.
  Binding bind(const RegionInfo& own, const Fault& fault);

  /// Every binding lies between these. Nothing is mapped at the second, nor for as far again.
  std::byte* begin() const { return base_; }
  std::byte* end() const { return base_ + shape_.bytes; }

  std::byte* own_inboxes() const { return inboxes_->data(); }
  std::byte* all_inboxes() const { return bound_inboxes_.address; }
  std::size_t gpu_bytes() const { return inboxes_->gpu_bytes(); }

  Multicast(Control& control, const MulticastShape& shape) : control_(control), shape_(shape), room_(shape.bytes) {}

 private:
  // Collective. Each returns the first trouble that any rank had, or nothing.
  std::string connect(Device& device, const Fault& fault);
  std::string probe(Device& device, std::size_t inbox_bytes, const Fault& fault);

  /// Collective. The lowest offset at which all ranks have room. They deregister windows at different times.
  std::optional<std::size_t> agree_on_room(std::size_t bytes, const Fault& fault);

  Control& control_;
  const MulticastShape shape_;
  std::unique_ptr<MulticastObject> object_;
  std::byte* base_ = nullptr;
  std::mutex mutex_;
  FirstFit room_;
  std::unique_ptr<Region> inboxes_;
  Binding bound_inboxes_;
};

}  // namespace tutti
