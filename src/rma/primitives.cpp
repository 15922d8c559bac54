#include "rma/primitives.hpp"

#include "base/log.hpp"
#include "rma/rma_proxy.hpp"
#include "transport/bootstrap/together.hpp"

namespace tutti {
namespace {

constexpr const char* kSignalPadsKey = "signal pads";

}  // namespace

Primitives::Primitives(Resources& resources, Launcher& launcher, SignalCounts signals, Fault& fault)
    : rma_(resources, launcher, fault), pads_(rma_, signals), slots_taken_(rma_.control.size()) {
  rma_.control.publish(kSignalPadsKey, to_bytes(pads_.infos()));
}

Primitives::~Primitives() { rma_.staged.stop(); }

PeerConnection& Primitives::connection(int peer) {
  rma_.check_peer(peer);
  std::unique_lock lock(mutex_);
  if (const auto found = connections_.find(peer); found != connections_.end()) return *found->second;
  lock.unlock();
  const auto report = [&] { rma_.report_waiting_for(peer); };
  const auto infos =
      peer == rma_.control.rank()
          ? pads_.infos()
          : from_bytes<SignalPads::Infos>(rma_.control.look_up(peer, kSignalPadsKey, rma_.fault, report).value);
  auto made = std::make_unique<PeerConnection>(rma_, pads_, infos);
  lock.lock();
  return *connections_.try_emplace(peer, std::move(made)).first->second;
}

void Primitives::quiet() {
  std::vector<PeerConnection*> all;
  std::unique_lock lock(mutex_);
  for (const auto& [peer, connection] : connections_) all.push_back(connection.get());
  lock.unlock();
  for (PeerConnection* const connection : all) connection->quiet();
}

SharedRegion Primitives::share(std::unique_ptr<RmaRegion> own,
                               const std::function<void(const SharedRegion&)>& while_published) {
  SharedRegion region(rma_.control, std::move(own), rma_.fault);
  const Topology& topology = rma_.resources.topology;
  for (const int rank : rma_.nearby_ranks()) {
    region.of(rank) = mapped_if_possible(rma_, std::move(region.of(rank)));
    connection(rank);
  }
  if (topology.hosts > 1 || !region.maps(topology.neighbours)) rma_.staged.prepare_for_kernels();
  if (while_published) while_published(region);
  rma_.control.all_gather({}, rma_.fault);
  region.own()->withdraw();
  return region;
}

RmaProxy& Primitives::proxy() {
  if (proxy_) return *proxy_;
  std::unique_ptr<RmaProxy> made;
  const std::string trouble =
      first_trouble(rma_.control, rma_.fault, [&] { made = std::make_unique<RmaProxy>(*this); });
  if (!trouble.empty()) fail(ncclSystemError, "cannot start the one-sided proxy. {}", trouble);
  const std::lock_guard lock(mutex_);
  return *(proxy_ = std::move(made));
}

void Primitives::settle() {
  std::unique_lock lock(mutex_);
  RmaProxy* const proxy = proxy_.get();
  lock.unlock();
  if (proxy != nullptr) proxy->settle();
}

void Primitives::prepare_puts_to(const SharedRegion& window) {
  bool is_registered = true;
  for (int rank = 0; rank < rma_.control.size(); ++rank) is_registered &= window.of(rank).info().net_region.has_value();
  if (is_registered || !rma_.resources.collectives_use_network() || std::exchange(has_prepared_puts_, true)) return;
  try {
    rma_.staged.use(proxy());
  } catch (const Error& error) {
    rma_.fault.check();
    log::warn("large puts will be slow: {}", error.what());
  }
}

int Primitives::take_slot() {
  const std::lock_guard lock(mutex_);
  if (slots_taken_ == rma_.control.size() + kMaxSemaphores)
    fail(ncclInvalidUsage, "this rank has created {} semaphores, which is the limit for one communicator",
         kMaxSemaphores);
  return slots_taken_++;
}

int Primitives::first_slot(int context, int index) const {
  const auto [contexts, indices] = pads_.counts;
  if (index < 0 || index >= indices)
    fail(ncclInvalidArgument, "sigIdx is {}; it must be from 0 to {}, as config.numRmaSig allows", index, indices - 1);
  if (context < 0 || context >= contexts)
    fail(ncclInvalidArgument, "ctx is {}; it must be from 0 to {}, as config.numRmaCtx allows", context, contexts - 1);
  const int signal = context * indices + index;
  return signal == 0 ? 0 : kMaxSemaphores + signal * rma_.control.size();
}

DeviceSemaphore Primitives::waiting(int peer, int slot, bool signalled_by_host) const {
  const bool on_device = !signalled_by_host && signals_on_device(rma_, peer);
  return {.channel = {.semaphores = &slot_of(on_device ? pads_.device : pads_.host, slot).inbound, .peer = peer},
          .consumed = &slot_of(pads_.device, slot).consumed,
          .watch = rma_.resources.context().watch};
}

}  // namespace tutti
