#include "protocols/resources/remote_memory.hpp"

namespace tutti {
namespace {

constexpr std::size_t kWord = sizeof(std::uint64_t);

}  // namespace

RemoteMemory::RemoteMemory(Control& control, Device& device, const Settings& settings, const MemoryPlan& plan,
                           Fault& fault)
    : plan_(plan), inbox_bytes_(plan.network_inbox_bytes()), network_(control, device, settings, fault) {
  const auto share = [&](std::size_t bytes, Place place) {
    auto own = std::make_unique<Region>(control, device, bytes, place);
    own->register_with(network_);
    return SharedRegion(control, std::move(own), fault);
  };
  const std::size_t semaphores = ring_offsets(plan.all_network_rings()).semaphores + MailboxPlan::kSemaphores * kWord;
  payload_ = share(plan.network_bytes(), network_.payload_place());
  signals_ = share(semaphores, Place::Host);
}

/// Level 0 never leaves a host, so its boxes are left out.
BoxOffsets RemoteMemory::level_offsets(int level, int other) const {
  return {plan_.staged.box_offset(level, other) - plan_.staged.box_offset(1, 0),
          plan_.staged_semaphores_offset(level, other)};
}

BoxOffsets RemoteMemory::ring_offsets(int ring) const {
  const BoxOffsets first = level_offsets(plan_.staged.levels(), 0);
  const std::size_t semaphores = kWord * RingShape::kSemaphoresPerChannel * plan_.network_ring.channels;
  return {first.box + ring * plan_.network_ring.box_bytes(), first.semaphores + ring * semaphores};
}

BoxOffsets RemoteMemory::mailbox_offsets(int level, int other) const {
  const BoxOffsets first = ring_offsets(plan_.all_network_rings());
  return {first.box + plan_.mailboxes.offset(level, other) - plan_.mailboxes.offset(1, 0),
          first.semaphores + MailboxPlan::first_semaphore(level, other) * kWord};
}

Connector RemoteMemory::connector(int peer, BoxOffsets here, BoxOffsets there) {
  return {.outbox = payload_.own()->data() + inbox_bytes_ + here.box,
          .inbox = payload_.own()->data() + here.box,
          .signals = nullptr,
          .semaphores = reinterpret_cast<std::uint64_t*>(signals_.own()->data() + here.semaphores),
          .peer = peer,
          .route = network_.route({peer, payload_.own()->info().net_region.value(),
                                   payload_.of(peer).info().net_region.value(),
                                   signals_.of(peer).info().net_region.value(), /*source_outlasts_delivery=*/true}),
          .outbox_offset = inbox_bytes_ + here.box,
          .inbox_offset = there.box,
          .signal_offset = there.semaphores};
}

}  // namespace tutti
