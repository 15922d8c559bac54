#include "rma/connection.hpp"

#include <cstring>

namespace tutti {

PeerConnection::PeerConnection(Home& home, const Boards& own, const Boards::Infos& theirs)
    : home_(home),
      watch_(home.resources.context().watch),
      own_(own),
      peer_(theirs.host.rank),
      host_board_(home, theirs.host),
      device_board_(home, theirs.device) {
  const bool reaches = home.is_neighbour(peer_)
                           ? (signals_on_device(home, peer_) ? device_board_ : host_board_).data() != nullptr
                           : own.host.info().net_region && theirs.host.net_region;
  if (!reaches)
    fail(ncclSystemError, "cannot reach the semaphores of {}; NCCL_DEBUG=WARN shows why", home.control.describe(peer_));
}

Bytes PeerConnection::exchange(std::string_view subject, const Bytes& letter) {
  std::optional<Bytes> theirs;
  try {
    home_.courier.post(peer_, text("{}\n{}", subject, letter));
  } catch (const Error&) {
    if (!(theirs = home_.courier.depot().collect(peer_)))
      throw;  // Otherwise the peer had our letter, and has left since.
  }
  home_.await(peer_, -1, [&] { return theirs || (theirs = home_.courier.depot().collect(peer_)); });
  const std::size_t end = theirs->find('\n');
  if (theirs->substr(0, end) != subject)
    fail(ncclInvalidUsage, "this rank is creating {}, but {} is creating {}. Both must create the same, in order",
         quote(subject), home_.control.describe(peer_), quote(theirs->substr(0, end)));
  return theirs->substr(end + 1);
}

void PeerConnection::write(const PeerRegion& target, std::size_t target_offset, const Region& source,
                           std::size_t source_offset, std::size_t bytes) {
  check_within(source.info(), source_offset, bytes);
  check_within(target.info(), target_offset, bytes);
  home_.fault.check();
  const std::byte* const from = source.data() + source_offset;
  if (target.data() != nullptr)
    return copy(target.data() + target_offset, from, bytes, source.info().on_host && target.info().on_host);
  if (try_network(source.info(), target, {.source = source_offset, .target = target_offset, .bytes = bytes})) return;
  settle();
  home_.courier.write(target.spot(target_offset), from, bytes);
}

void PeerConnection::read(const Region& target, std::size_t target_offset, const PeerRegion& source,
                          std::size_t source_offset, std::size_t bytes) {
  check_within(target.info(), target_offset, bytes);
  check_within(source.info(), source_offset, bytes);
  home_.fault.check();
  std::byte* const to = target.data() + target_offset;
  if (source.data() != nullptr)
    return copy(to, source.data() + source_offset, bytes, source.info().on_host && target.info().on_host);
  settle();
  home_.courier.read(to, source.spot(source_offset), bytes);
}

void PeerConnection::store(const PeerRegion& target, std::size_t offset, std::uint64_t value) {
  check_within(target.info(), offset, sizeof value);
  home_.fault.check();
  if (target.data() != nullptr) return store_release(reinterpret_cast<std::uint64_t*>(target.data() + offset), value);
  if (try_network(own_.host.info(), target, {.signal = offset, .value = value})) return;
  settle();
  home_.courier.store(target.spot(offset), value);
}

void PeerConnection::signal(int line, std::uint64_t value) {
  store(host_board_, line * sizeof(Line) + offsetof(Line, inbound), value);
}

/// The network says only that a request has left. A signal follows the others, so once it shows, they have landed.
void PeerConnection::settle() {
  const std::lock_guard lock(settling_);
  const std::uint64_t due = requests_;
  if (settled_ == due) return;
  const std::size_t fence = home_.control.rank() * sizeof(Line) + offsetof(Line, fence);
  const Relay relay = over_network(home_.host_queue(), own_.host.info(), host_board_.info());
  if (!relay.complete({.signal = fence, .value = due}, watch_, peer_)) home_.fault.check();
  home_.await(peer_, -1, [&] { return home_.courier.load(host_board_.spot(fence)) == due; });
  settled_ = due;
}

Port PeerConnection::port(const RegionInfo& outbox, const PeerRegion& target) {
  Port port{.outbox = outbox.base,
            .remote = target.data(),
            .outbox_bytes = outbox.bytes,
            .remote_bytes = target.info().bytes,
            .watch = watch_,
            .peer = peer_};
  if (port.remote != nullptr) return port;
  port.network = over_network(home_.resources.proxy_queue(), outbox, target.info());
  port.courier = home_.courier.relay(peer_, target.info().number);
  return port;
}

DeviceSemaphore PeerConnection::signalling(DeviceSemaphore semaphore, int line, int their_line) {
  semaphore.sent = &line_of(own_.device, line).sent;
  if (home_.is_neighbour(peer_)) {
    semaphore.channel.signals =
        &line_of(signals_on_device(home_, peer_) ? device_board_ : host_board_, their_line).inbound;
  } else {
    semaphore.queue = home_.resources.proxy_queue();
    semaphore.channel.route = over_network(semaphore.queue, own_.host.info(), host_board_.info()).route;
    semaphore.channel.signal_offset = their_line * sizeof(Line) + offsetof(Line, inbound);
  }
  return semaphore;
}

Relay PeerConnection::over_network(const ProxyQueue& queue, const RegionInfo& source, const RegionInfo& target) {
  if (queue.ring == nullptr || home_.is_neighbour(peer_) || !source.net_region || !target.net_region) return {};
  const RegionId signals = target.on_host ? *target.net_region : *host_board_.info().net_region;
  home_.network()->wake();
  return {queue, home_.route({peer_, *source.net_region, *target.net_region, signals})};
}

bool PeerConnection::try_network(const RegionInfo& source, const PeerRegion& target, const Request& request) {
  const Relay relay = over_network(home_.host_queue(), source, target.info());
  if (!relay.exists()) return false;
  if (!relay.complete(request, watch_, peer_)) home_.fault.check();
  ++requests_;
  return true;
}

void PeerConnection::copy(std::byte* to, const std::byte* from, std::size_t bytes, bool on_host) const {
  if (on_host)
    std::memmove(to, from, bytes);
  else if (bytes > 0)
    home_.device.copy(to, from, bytes);
}

HostPort::HostPort(PeerConnection& connection, std::shared_ptr<Region> outbox, std::shared_ptr<Region> inbox)
    : connection_(connection),
      outbox_(std::move(outbox)),
      inbox_(std::move(inbox)),
      remote_(connection.home(), from_bytes<RegionInfo>(connection.exchange("a port", to_bytes(inbox_->info())))),
      handle_(connection.port(outbox_->info(), remote_)) {
  handle_.inbox = inbox_->data();
  handle_.inbox_bytes = inbox_->info().bytes;
  connection.exchange("a port", {});  // Now either rank may let go of its memory, or launch a kernel that waits.
}

}  // namespace tutti
