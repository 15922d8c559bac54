#include "rma/rma_region.hpp"

#include "base/log.hpp"

namespace tutti {

RmaRegion::RmaRegion(RmaContext& rma, std::size_t bytes, Place place)
    : Region(rma.control, rma.device, bytes, place), rma_(rma) {
  open();
}

RmaRegion::RmaRegion(RmaContext& rma, void* base, std::size_t bytes)
    : Region(rma.control, rma.device, base, bytes), rma_(rma) {
  open();
}

void RmaRegion::open() {
  publish(rma_.resources.remote && !rma_.resources.remote->domain().peers().empty());
  rma_.staged.server().register_region(info().number, {data(), info().bytes}, info().on_host);
  Network* const network = rma_.network();
  if (network == nullptr || memory() == nullptr || (memory()->on_gpu() && network->payload_place() != Place::Device))
    return;
  try {
    register_with(*network);
  } catch (const Error& error) {
    log::warn("{} bytes of registered memory will be staged: {}", info().bytes, error.what());
  }
}

RmaRegion::~RmaRegion() {
  rma_.staged.server().deregister_region(info().number);
  if (const std::optional<RegionId> registered = info().net_region) rma_.network()->deregister_region(*registered);
}

PeerRegion mapped_if_possible(RmaContext& rma, PeerRegion region) {
  const RegionInfo& info = region.info();
  const bool is_in_reach = rma.is_neighbour(info.rank) ? info.on_host || rma.shares_device_memory()
                                                       : rma.is_domain_peer(info.rank) && info.reaches_domain;
  if (region.data() != nullptr || info.allocation_bytes == 0 || !is_in_reach) return region;
  if (const std::optional<Error> error = region.map(rma.control, rma.device, rma.fault))
    log::warn("registered memory of rank {} will be staged: {}", info.rank, error->what());
  return region;
}

}  // namespace tutti
