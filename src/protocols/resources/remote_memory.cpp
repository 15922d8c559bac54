#include "protocols/resources/remote_memory.hpp"

namespace tutti {

RemoteMemory::RemoteMemory(Control& control, Device& device, const Settings& settings, const MemoryPlan& plan,
                           Fault& fault)
    : plan_(plan),
      first_level_box_(plan.levels->box_offset(1, 0)),
      inbox_bytes_(plan.network_inbox_bytes()),
      network_(control, device, settings, fault) {
  const auto share = [&](std::size_t bytes, Place place) {
    auto own = std::make_unique<Region>(control, device, bytes, place);
    own->register_with(network_);
    return SharedRegion(control, std::move(own), fault);
  };
  const std::size_t semaphores = ring_offsets(plan.all_network_rings()).semaphore + MailboxPlan::kSemaphores;
  payload_ = share(plan.network_bytes(), network_.payload_place());
  signals_ = share(semaphores * sizeof(std::uint64_t), Place::Host);
}

RemoteMemory::Offsets RemoteMemory::level_offsets(std::size_t box, int set) const {
  return {box - first_level_box_, set * plan_.staged_semaphore_words()};
}

RemoteMemory::Offsets RemoteMemory::ring_offsets(int ring) const {
  const Offsets first = level_offsets(plan_.levels->inbox_bytes(), MemoryPlan::kStagedSemaphoreSets);
  const std::size_t words = std::size_t{RingShape::kSemaphoresPerChannel} * plan_.network_ring.channels;
  return {first.box + ring * plan_.network_ring.box_bytes(), first.semaphore + ring * words};
}

RemoteMemory::Offsets RemoteMemory::mailbox_offsets(int level, int other) const {
  const Offsets first = ring_offsets(plan_.all_network_rings());
  return {first.box + plan_.mailboxes.offset(level, other) - plan_.mailboxes.offset(1, 0),
          first.semaphore + MailboxPlan::first_semaphore(level, other)};
}

Channel RemoteMemory::connector(int peer, Offsets here, Offsets there) {
  return {.outbox = payload_.own()->data() + inbox_bytes_ + here.box,
          .inbox = payload_.own()->data() + here.box,
          .signals = nullptr,
          .semaphores = reinterpret_cast<std::uint64_t*>(signals_.own()->data()) + here.semaphore,
          .peer = peer,
          .route = network_.route({peer, payload_.own()->info().net_region.value(),
                                   payload_.of(peer).info().net_region.value(),
                                   signals_.of(peer).info().net_region.value()}),
          .outbox_offset = inbox_bytes_ + here.box,
          .inbox_offset = there.box,
          .signal_offset = there.semaphore * sizeof(std::uint64_t)};
}

}  // namespace tutti
