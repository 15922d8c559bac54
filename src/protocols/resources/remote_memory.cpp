#include "protocols/resources/remote_memory.hpp"

#include "base/limits.hpp"

namespace tutti {
namespace {

constexpr std::size_t kGpuPage = 2 << 20;

}  // namespace

RemoteMemory::RemoteMemory(Control& control, Device& device, const Settings& settings, const Topology& topology,
                           const MemoryPlan& plan, bool has_peer_access, Fault& fault)
    : rank_(control.rank()),
      device_(device),
      plan_(plan),
      inbox_bytes_(plan.network_inbox_bytes()),
      network_(control, device, settings, fault) {
  const auto share = [&](std::size_t bytes, Place place) {
    auto own = std::make_unique<Region>(control, device, bytes, place);
    own->register_with(network_);
    return SharedRegion(control, std::move(own), fault);
  };
  if (has_peer_access && !topology.p2p_disable)
    domain_ = DomainMemory(control, device, topology, inbox_bytes_ + semaphore_bytes(), fault);
  if (domain_.is_whole()) return;
  payload_ = share(plan.network_bytes(), network_.payload_place());
  signals_ = share(semaphore_bytes(), Place::Host);
}

std::size_t RemoteMemory::semaphore_bytes() const {
  return ring_semaphores(RingSet::Bulk, plan_.network_rings.count(RingSet::Bulk));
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

RemoteMemory::OwnEnd RemoteMemory::add_ring(RingSet set, int ring, int peer) {
  const bool for_domain = domain_.has_peer(peer);
  const std::size_t box = plan_.network_rings.shape(set).box_bytes(), bytes = for_domain ? box : 2 * box;
  Slab*& slab = newest_slabs_[{set, for_domain}];
  if (slab == nullptr || slab->used + bytes > slab->memory->size())
    slab = &add_slab(round_up(bytes, kGpuPage), for_domain);
  End named = slab->named;
  named.inbox = std::exchange(slab->used, slab->used + bytes);
  named.semaphores = ring_semaphores(set, ring);
  return {named, named.inbox + box, slab->memory->data()};
}

// GPU memory is left as it comes, since the stream that would zero it may share its queue with a kernel that waits.
RemoteMemory::Slab& RemoteMemory::add_slab(std::size_t bytes, bool for_domain) {
  const bool on_gpu = for_domain || payload_.gpu_bytes() != 0;
  auto memory = on_gpu ? device_.allocate_buffer(bytes) : device_.allocate(bytes, Place::Host);
  End named{};
  if (!for_domain) {
    named.region = network_.register_region(*memory);
  } else if (const std::optional<FabricHandle> handle = device_.share_with_domain(memory->data())) {
    named = {.slab = *handle, .slab_bytes = memory->size()};
  } else {
    fail(ncclSystemError, "the driver gives no more fabric handles. Check that the nvidia-imex service still runs");
  }
  gpu_slab_bytes_ += on_gpu ? memory->size() : 0;
  return slabs_.emplace_back(Slab{std::move(memory), named});
}

Connector RemoteMemory::connector(int peer, BoxOffsets here, BoxOffsets there) {
  if (domain_.has_peer(peer))
    return over_nvlink(peer, domain_.of(rank_) + here.box, domain_.of(peer) + there.box, here.semaphores,
                       there.semaphores);
  const Region& own = *payload_.own();
  return over_network(peer,
                      {{own.info().net_region.value(), here.box, here.semaphores}, inbox_bytes_ + here.box, own.data()},
                      End{payload_.of(peer).info().net_region.value(), there.box, there.semaphores});
}

Connector RemoteMemory::connector(int peer, const OwnEnd& here, const End& there) {
  if (!domain_.has_peer(peer)) return over_network(peer, here, there);
  std::unique_ptr<Memory>& theirs = peers_slabs_[there.slab];
  if (!theirs) theirs = device_.map(there.slab, there.slab_bytes, Place::Device);
  return over_nvlink(peer, here.memory + here.named.inbox, theirs->data() + there.inbox, here.named.semaphores,
                     there.semaphores);
}

Connector RemoteMemory::over_nvlink(int peer, const std::byte* inbox, std::byte* outbox, std::size_t semaphores_here,
                                    std::size_t semaphores_there) const {
  return {.outbox = outbox,
          .inbox = inbox,
          .signals = reinterpret_cast<std::uint64_t*>(domain_.of(peer) + inbox_bytes_ + semaphores_there),
          .semaphores = reinterpret_cast<std::uint64_t*>(domain_.of(rank_) + inbox_bytes_ + semaphores_here),
          .peer = peer};
}

Connector RemoteMemory::over_network(int peer, const OwnEnd& here, const End& there) {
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
