#include "rma/connection.hpp"

#include <cstring>

namespace tutti {
namespace {

PeerRegion exchange_inboxes(PeerConnection& connection, const Region& own) {
  const auto theirs = from_bytes<RegionInfo>(connection.exchange("a port", to_bytes(own.info())));
  return mapped_if_possible(connection.rma(), {connection.rma().control, theirs});
}

}  // namespace

PeerConnection::PeerConnection(RmaContext& rma, const SignalPads& own, const SignalPads::Infos& theirs)
    : rma_(rma),
      watch_(rma.resources.context().watch),
      own_(own),
      peer_(theirs.host.rank),
      their_signals_(theirs.counts),
      host_pad_(mapped_if_possible(rma, {rma.control, theirs.host})),
      device_pad_(mapped_if_possible(rma, {rma.control, theirs.device})) {
  const bool reaches_host_pad =
      rma.is_neighbour(peer_) ? host_pad_.data() != nullptr : own.host.info().net_region && theirs.host.net_region;
  const bool reaches = signals_on_device(rma, peer_)
                           ? device_pad_.data() != nullptr && (rma.is_neighbour(peer_) || reaches_host_pad)
                           : reaches_host_pad;
  if (!reaches)
    fail(ncclSystemError, "cannot reach the semaphores of {}; NCCL_DEBUG=WARN shows why", rma.control.describe(peer_));
}

Bytes PeerConnection::exchange(std::string_view subject, const Bytes& message) {
  std::optional<Bytes> theirs;
  try {
    rma_.staged.send_message(peer_, text("{}\n{}", subject, message));
  } catch (const Error&) {
    if (!(theirs = rma_.staged.server().take_message(peer_)))
      throw;  // Otherwise the peer had our message, and has left since.
  }
  rma_.await(peer_, -1, [&] { return theirs || (theirs = rma_.staged.server().take_message(peer_)); });
  const std::size_t end = theirs->find('\n');
  if (theirs->substr(0, end) != subject)
    fail(ncclInvalidUsage, "this rank is creating {}, but {} is creating {}. Both must create the same, in order",
         quote(subject), rma_.control.describe(peer_), quote(theirs->substr(0, end)));
  return theirs->substr(end + 1);
}

void PeerConnection::write(const PeerRegion& target, std::size_t target_offset, const Region& source,
                           std::size_t source_offset, std::size_t bytes) {
  check_within(source.info(), source_offset, bytes);
  check_within(target.info(), target_offset, bytes);
  rma_.fault.check();
  const std::byte* const from = source.data() + source_offset;
  if (target.data() != nullptr)
    return copy(target.data() + target_offset, from, bytes, source.info().on_host && target.info().on_host);
  if (try_network(source.info(), target, {.source = source_offset, .target = target_offset, .bytes = bytes})) return;
  quiet();
  rma_.staged.write(address_in(target, target_offset), from, bytes);
}

void PeerConnection::read(const Region& target, std::size_t target_offset, const PeerRegion& source,
                          std::size_t source_offset, std::size_t bytes) {
  check_within(target.info(), target_offset, bytes);
  check_within(source.info(), source_offset, bytes);
  rma_.fault.check();
  std::byte* const to = target.data() + target_offset;
  if (source.data() != nullptr)
    return copy(to, source.data() + source_offset, bytes, source.info().on_host && target.info().on_host);
  quiet();
  rma_.staged.read(to, address_in(source, source_offset), bytes);
}

void PeerConnection::store(const PeerRegion& target, std::size_t offset, std::uint64_t value) {
  check_within(target.info(), offset, sizeof value);
  rma_.fault.check();
  if (target.data() != nullptr) return store_release(reinterpret_cast<std::uint64_t*>(target.data() + offset), value);
  if (try_network(own_.host.info(), target, {.signal = offset, .value = value})) return;
  quiet();
  rma_.staged.store(address_in(target, offset), value);
}

void PeerConnection::signal(int slot, std::uint64_t value) {
  store(host_pad_, slot * sizeof(SignalSlot) + offsetof(SignalSlot, inbound), value);
}

/// The network says only that a request has left. A signal follows the others, so once it shows, they have landed.
void PeerConnection::quiet() {
  const std::lock_guard lock(quiet_mutex_);
  const std::uint64_t due = requests_;
  if (landed_ == due) return;
  const std::size_t fence = rma_.control.rank() * sizeof(SignalSlot) + offsetof(SignalSlot, fence);
  const ProxyChannel channel = over_network(rma_.host_queue(), own_.host.info(), host_pad_.info());
  if (!channel.complete({.signal = fence, .value = due}, watch_, peer_)) rma_.fault.check();
  rma_.await(peer_, -1, [&] { return rma_.staged.load(address_in(host_pad_, fence)) == due; });
  landed_ = due;
}

Port PeerConnection::port(const RegionInfo& outbox, const PeerRegion& target) {
  Port port{.outbox = outbox.base,
            .remote = target.data(),
            .outbox_bytes = outbox.bytes,
            .remote_bytes = target.info().bytes,
            .watch = watch_,
            .peer = peer_};
  if (port.remote != nullptr) return port;
  // A signal that goes over NVLink would pass data that the network still holds.
  if (!rma_.is_domain_peer(peer_)) port.network = over_network(rma_.resources.proxy_queue(), outbox, target.info());
  port.courier = rma_.staged.proxy_channel(peer_, target.info().number);
  return port;
}

DeviceSemaphore PeerConnection::signalling(DeviceSemaphore semaphore, int slot, int their_slot) {
  semaphore.sent = &slot_of(own_.device, slot).sent;
  if (rma_.is_neighbour(peer_) || rma_.is_domain_peer(peer_)) {
    semaphore.channel.signals = &slot_of(signals_on_device(rma_, peer_) ? device_pad_ : host_pad_, their_slot).inbound;
  } else {
    semaphore.queue = rma_.resources.proxy_queue();
    semaphore.channel.route = over_network(semaphore.queue, own_.host.info(), host_pad_.info()).route;
    semaphore.channel.signal_offset = their_slot * sizeof(SignalSlot) + offsetof(SignalSlot, inbound);
  }
  return semaphore;
}

ProxyChannel PeerConnection::over_network(const ProxyQueue& queue, const RegionInfo& source, const RegionInfo& target) {
  if (queue.ring == nullptr || rma_.is_neighbour(peer_) || !source.net_region || !target.net_region) return {};
  const RegionId signals = target.on_host ? *target.net_region : *host_pad_.info().net_region;
  rma_.network()->wake();
  return {queue, rma_.route({peer_, *source.net_region, *target.net_region, signals})};
}

bool PeerConnection::try_network(const RegionInfo& source, const PeerRegion& target, const Request& request) {
  const ProxyChannel channel = over_network(rma_.host_queue(), source, target.info());
  if (!channel.exists()) return false;
  if (!channel.complete(request, watch_, peer_)) rma_.fault.check();
  ++requests_;
  return true;
}

void PeerConnection::copy(std::byte* to, const std::byte* from, std::size_t bytes, bool on_host) const {
  if (on_host)
    std::memmove(to, from, bytes);
  else if (bytes > 0)
    rma_.device.copy(to, from, bytes);
}

HostPort::HostPort(PeerConnection& connection, std::shared_ptr<Region> outbox, std::shared_ptr<Region> inbox)
    : connection_(connection),
      outbox_(std::move(outbox)),
      inbox_(std::move(inbox)),
      remote_(exchange_inboxes(connection, *inbox_)),
      handle_(connection.port(outbox_->info(), remote_)) {
  handle_.inbox = inbox_->data();
  handle_.inbox_bytes = inbox_->info().bytes;
  connection.exchange("a port", {});  // Now either rank may let go of its memory, or launch a kernel that waits.
}

}  // namespace tutti
