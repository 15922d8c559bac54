// GIN's proxy backend: the queues in which one device communicator's kernels post their requests, with its signals and
// counters. All lie in host memory. There is a queue for each context and peer:
//
//   kernel   claims a slot by an atomic add, waits until `consumed` leaves room, and writes the descriptor
//   proxy    reads and zeroes it, has it carried out, and then advances `consumed`, in order. A flush waits for that
#pragma once
#include "rma/device_api/gin_descriptor.hpp"
#include "rma/device_api/releases.hpp"
#include "rma/rma_proxy.hpp"
#include "rma/windows.hpp"

namespace tutti {

class GinQueues final : RmaProxy::Client {
 public:
  /// What only kernels use, which the caller provides in zeroed device memory.
  static std::size_t device_bytes(const GinShape& shape, int ranks);

  /// Collective.
  GinQueues(RmaContext& rma, RmaProxy& proxy, const Windows& windows, const GinShape& shape,
            const HeaderRelease& release, std::byte* device_memory);
  /// Waits for drain().
  ~GinQueues() override;

  void* contexts() const { return device_memory_; }
  std::uint64_t* signal_shadows() const;

  /// Waits until all that kernels have posted is done, or there is a fault.
  void drain();

 private:
  struct Queue {
    int context;
    int peer;
    nccl_abi::GinSlot* slots;
    std::uint32_t* published;  ///< The kernels' copy of `consumed`.
    std::uint32_t taken = 0;
    std::uint32_t consumed = 0;
    std::vector<bool> is_done;  ///< By slot.
  };

  void lay_out(const HeaderRelease& release);
  bool poll() override;
  void discard() override;
  std::optional<GinDescriptor> take(Queue& queue) const;
  void finish(Queue& queue, std::uint32_t number) const;
  void start(Queue& queue, const GinDescriptor& descriptor);
  void start_put(const Queue& queue, const GinDescriptor& descriptor, std::function<void()> on_done);
  /// Throws unless the range lies within `rank`'s part of a window.
  RegionInfo region_at(const GinDescriptor::Address& address, std::size_t bytes, int rank, const char* role) const;

  RmaContext& rma_;
  RmaProxy& proxy_;
  const Windows& windows_;
  const GinShape shape_;
  const int peers_;
  const std::uint32_t queue_slots_;
  std::byte* const device_memory_;
  Region host_memory_;  // The signals come first.
  std::uint64_t* counters_ = nullptr;
  std::vector<std::uint64_t> signal_regions_;  // By rank.
  std::vector<Queue> queues_;
  /// An unpinning would wait for a kernel, and hold up the copies for which that kernel waits.
  const std::shared_ptr<void> no_unpinning_ = rma_.device.put_off_unpinning();
};

}  // namespace tutti
