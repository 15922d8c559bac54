// A rank that has nothing but a Network, and whose calling thread plays the kernel.
#pragma once
#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "backend/host_device.hpp"
#include "transport/net/network.hpp"

namespace tutti {

/// Keeps all traffic on loopback, and RDMA adapters out of it.
Settings tcp_settings();

/// For the Soft-RoCE guest. `adapters` is a value of NCCL_IB_HCA.
Settings verbs_settings(const std::string& adapters);

/// Polls until `condition` holds, and returns false if it has not after a generous time.
bool eventually(const std::function<bool()>& condition);

class Peer {
 public:
  static constexpr std::size_t kSemaphores = 512;

  struct Plan {
    Settings settings = tcp_settings();
    std::size_t bytes = std::size_t{4} << 20;  ///< Of the outbox, and of the inbox.
    std::shared_ptr<Device> device = std::make_shared<HostDevice>();
  };
  Peer(const ncclUniqueId& id, int rank, int size, const Plan& plan);

  Network& network() { return *network_; }
  Control& control() { return *control_; }
  Fault& fault() { return fault_; }
  std::byte* outbox() const { return outbox_->data(); }
  std::byte* inbox() const { return inbox_->data(); }
  std::uint64_t semaphore(std::size_t index) const;

  /// From the outbox to `peer`'s inbox and semaphores.
  RouteId route_to(int peer);
  void deregister_inbox() { network_->deregister_region(inbox_region_); }

  ProxyQueue::Ticket push(const Request& request) { return queue_.push(request, watch(), 0); }
  /// False if a fault came first.
  bool flush(ProxyQueue::Ticket ticket);
  bool await(std::size_t index, std::uint64_t value);

  /// Closes the Network and keeps the control plane, or closes both.
  void close_network() { network_.reset(); }
  void leave();

 private:
  Watch watch() { return {&stop_, &awaited_}; }

  std::shared_ptr<Device> device_;
  Fault fault_;
  std::uint64_t stop_ = 0;
  std::uint64_t awaited_ = 0;
  std::unique_ptr<Control> control_;
  std::unique_ptr<Memory> outbox_;
  std::unique_ptr<Memory> inbox_;
  std::unique_ptr<Memory> semaphores_;
  std::unique_ptr<Network> network_;
  ProxyQueue queue_{};
  RegionId outbox_region_ = 0;  // All ranks register in one order, so these hold for the peers too.
  RegionId inbox_region_ = 0;
  RegionId semaphore_region_ = 0;
};

using Peers = std::vector<std::unique_ptr<Peer>>;

/// Runs `body` for 0 to `count` - 1 at once. Returns each one's Error, if it threw.
std::vector<std::optional<Error>> in_threads(int count, const std::function<void(int)>& body);

/// One rank for each plan. Throws the first rank's Error that there is.
Peers start_peers(const std::vector<Peer::Plan>& plans);

/// Fills or checks `bytes` with a sequence that depends on `seed` and on the position.
void fill(std::byte* data, std::size_t bytes, std::uint64_t seed);
bool holds(const std::byte* data, std::size_t bytes, std::uint64_t seed);

/// Sends `bytes` filled from `round` along `route`, and returns whether they were all there when their signal was.
bool transfer(Peer& from, RouteId route, Peer& to, std::size_t bytes, std::uint64_t round);

}  // namespace tutti
