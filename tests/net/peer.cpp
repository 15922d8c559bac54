#include "peer.hpp"

#include <thread>

namespace tutti {
namespace {

std::byte byte_at(std::size_t position, std::uint64_t seed) {
  return static_cast<std::byte>((position + (seed << 20) + seed) * 0x9e3779b97f4a7c15 >> 56);
}

}  // namespace

Settings tcp_settings() {
  Settings settings;
  settings.socket_ifname = "=lo";
  settings.ib_disable = true;
  settings.init_seconds = 60;
  return settings;
}

Settings verbs_settings(const std::string& adapters) {
  Settings settings = tcp_settings();
  settings.ib_disable = false;
  settings.net = "IB";
  settings.ib_hca = adapters;
  settings.ib_timeout = 16;
  settings.ib_retry_count = 6;  // To Soft-RoCE, seven means for ever.
  return settings;
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  for (Patience patience; !condition();)
    if (patience.wears_thin() && std::chrono::steady_clock::now() > deadline) return false;
  return true;
}

Peer::Peer(const ncclUniqueId& id, int rank, int size, const Plan& plan)
    : device_(plan.device),
      control_(std::make_unique<Control>(Control::JoinArgs{id, rank, size}, plan.settings, fault_)),
      network_(std::make_unique<Network>(*control_, *device_, plan.settings, fault_)),
      queue_(network_->queue()) {
  outbox_ = device_->allocate(plan.bytes, network_->payload_place());
  inbox_ = device_->allocate(plan.bytes, network_->payload_place());
  semaphores_ = device_->allocate(kSemaphores * sizeof(std::uint64_t), Place::Host);
  outbox_region_ = network_->register_region(*outbox_);
  inbox_region_ = network_->register_region(*inbox_);
  semaphore_region_ = network_->register_region(*semaphores_);
  control_->all_gather({}, fault_);
}

std::uint64_t Peer::semaphore(std::size_t index) const {
  return load_acquire(reinterpret_cast<const std::uint64_t*>(semaphores_->data()) + index);
}

RouteId Peer::route_to(int peer) { return network_->route({peer, outbox_region_, inbox_region_, semaphore_region_}); }

bool Peer::flush(ProxyQueue::Ticket ticket) {
  // With a Watch that has stopped already, each flush is one bounded try.
  const std::uint64_t stopped = 1;
  bool flushed = false;
  eventually([&] { return (flushed = queue_.flush(ticket, {&stopped, &awaited_}, 0)) || fault_.raised(); });
  return flushed;
}

bool Peer::await(std::size_t index, std::uint64_t value) {
  return eventually([&] { return semaphore(index) >= value || fault_.raised(); }) && !fault_.raised();
}

void Peer::leave() {
  network_.reset();
  control_.reset();
}

std::vector<std::optional<Error>> in_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::optional<Error>> errors(count);
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([&, i] {
      try {
        body(i);
      } catch (const Error& error) {
        errors[i] = error;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  return errors;
}

Peers start_peers(const std::vector<Peer::Plan>& plans) {
  const ncclUniqueId id = open_rendezvous(plans.front().settings);
  const int size = static_cast<int>(plans.size());
  Peers peers(size);
  const auto start = [&](int rank) { peers[rank] = std::make_unique<Peer>(id, rank, size, plans[rank]); };
  for (const std::optional<Error>& error : in_threads(size, start))
    if (error) throw Error(*error);
  return peers;
}

void fill(std::byte* data, std::size_t bytes, std::uint64_t seed) {
  for (std::size_t i = 0; i < bytes; ++i) data[i] = byte_at(i, seed);
}

bool holds(const std::byte* data, std::size_t bytes, std::uint64_t seed) {
  for (std::size_t i = bytes; i-- > 0;)  // The end is the last to arrive.
    if (data[i] != byte_at(i, seed)) return false;
  return true;
}

bool transfer(Peer& from, RouteId route, Peer& to, std::size_t bytes, std::uint64_t round) {
  fill(from.outbox(), bytes, round);
  const auto ticket = from.push({.route = route, .bytes = bytes, .signal = 0, .value = round});
  return to.await(0, round) && holds(to.inbox(), bytes, round) && from.flush(ticket);
}

}  // namespace tutti
