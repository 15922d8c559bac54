#include "protocols/resources/remote_memory.hpp"

namespace tutti {
namespace {

constexpr std::size_t kWord = sizeof(std::uint64_t);
constexpr std::size_t kGpuPage = 2 << 20;

}  // namespace

RemoteMemory::RemoteMemory(Control& control, Device& device, const Settings& settings, const MemoryPlan& plan,
                           Fault& fault)
    : device_(device),
      plan_(plan),
      inbox_bytes_(plan.network_inbox_bytes()),
      network_(control, device, settings, fault) {
  const auto share = [&](std::size_t bytes, Place place) {
    auto own = std::make_unique<Region>(control, device, bytes, place);
    own->register_with(network_);
    return SharedRegion(control, std::move(own), fault);
  };
  payload_ = share(plan.network_bytes(), network_.payload_place());
  signals_ = share(ring_semaphores(RingSet::Bulk, plan.network_rings.count(RingSet::Bulk)), Place::Host);
}

/// Level 0 never leaves a host, so its boxes are left out.
BoxOffsets RemoteMemory::level_offsets(int level, int other) const {
  return {plan_.staged.box_offset(level, other) - plan_.staged.box_offset(1, 0),
          plan_.staged_semaphores_offset(level, other)};
}

BoxOffsets RemoteMemory::mailbox_offsets(int level, int other) const {
  const BoxOffsets first = level_offsets(plan_.staged.levels(), 0);
  return {first.box + plan_.mailboxes.offset(level, other) - plan_.mailboxes.offset(1, 0),
          first.semaphores + MailboxPlan::first_semaphore(level, other) * kWord};
}

std::size_t RemoteMemory::ring_semaphores(RingSet set, int ring) const {
  const std::size_t before =
      MailboxPlan::kSemaphores + RingShape::kSemaphoresPerChannel * plan_.network_rings.first_channel(set, ring);
  return mailbox_offsets(0, 0).semaphores + before * kWord;
}

RemoteMemory::OwnEnd RemoteMemory::add_ring(RingSet set, int ring) {
  const std::size_t box = plan_.network_rings.shape(set).box_bytes();
  Slab*& slab = newest_slabs_[static_cast<int>(set)];
  if (slab == nullptr || slab->used + 2 * box > slab->memory->size()) slab = &add_slab(round_up(2 * box, kGpuPage));
  const std::size_t inbox = std::exchange(slab->used, slab->used + 2 * box);
  return {{slab->region, inbox, ring_semaphores(set, ring)}, inbox + box, slab->memory->data()};
}

// GPU memory is left as it comes, since the stream that would zero it may share its queue with a kernel that waits.
RemoteMemory::Slab& RemoteMemory::add_slab(std::size_t bytes) {
  const bool on_gpu = payload_.gpu_bytes() != 0;
  auto memory = on_gpu ? device_.allocate_buffer(bytes) : device_.allocate(bytes, Place::Host);
  const RegionId region = network_.register_region(*memory);
  gpu_slab_bytes_ += on_gpu ? memory->size() : 0;
  return slabs_.emplace_back(Slab{std::move(memory), region});
}

Connector RemoteMemory::connector(int peer, BoxOffsets here, BoxOffsets there) {
  const Region& own = *payload_.own();
  return connector(peer,
                   {{own.info().net_region.value(), here.box, here.semaphores}, inbox_bytes_ + here.box, own.data()},
                   End{payload_.of(peer).info().net_region.value(), there.box, there.semaphores});
}

Connector RemoteMemory::connector(int peer, const OwnEnd& here, const End& there) {
  return {.outbox = here.memory + here.outbox,
          .inbox = here.memory + here.named.inbox,
          .signals = nullptr,
          .semaphores = reinterpret_cast<std::uint64_t*>(signals_.own()->data() + here.named.semaphores),
          .peer = peer,
          .route = network_.route({peer, here.named.region, there.region, signals_.of(peer).info().net_region.value(),
                                   /*source_outlasts_delivery=*/true}),
          .outbox_offset = here.outbox,
          .inbox_offset = there.inbox,
          .signal_offset = there.semaphores};
}

}  // namespace tutti
