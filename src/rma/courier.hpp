// Reaches memory that can be neither mapped nor registered with the network, such as a GPU's on another host without
// GPUDirect. Data is staged through both hosts and travels on the control plane, so the target makes no call.
#pragma once
#include <condition_variable>
#include <thread>
#include <tutti/relay.hpp>

#include "rma/depot.hpp"
#include "transport/bootstrap/control.hpp"
#include "transport/net/request_ring.hpp"

namespace tutti {

/// Safe to use from any thread. Each call has taken effect at the peer when it returns.
class Courier {
 public:
  Courier(Control& control, Device& device, Fault& fault);
  ~Courier();

  Depot& depot() { return depot_; }

  struct Spot {
    int peer;
    std::uint64_t region;
    std::uint64_t offset;
  };
  void write(Spot target, const std::byte* source, std::size_t bytes);
  void read(std::byte* target, Spot source, std::size_t bytes);
  /// A word of host memory, with release and acquire.
  void store(Spot target, std::uint64_t value);
  std::uint64_t load(Spot source);

  /// Letters from one peer keep their order in its depot.
  void post(int peer, const Bytes& letter);

  /// Allocates what relay() needs, at a moment when that cannot wait for a running kernel.
  void prepare_for_kernels();
  /// Lets kernels ask for writes to a peer's region. A request's source is an address. The first call starts a thread.
  Relay relay(int peer, std::uint64_t region);
  /// Ends that thread's nap.
  void wake();

 private:
  using Errand = Order::Errand;

  Bytes ask(Errand errand, Spot spot, std::size_t bytes, const Bytes& payload = {});
  void serve_kernels();

  Control& control_;
  Device& device_;
  Fault& fault_;
  LoadingBay bay_;
  Depot depot_;

  std::mutex relaying_;  // Guards all that follows.
  std::condition_variable roused_;
  std::optional<RequestRing> requests_;
  std::vector<Spot> routes_;
  bool woken_ = false;
  bool leaving_ = false;
  std::thread thread_;
};

}  // namespace tutti
