#include "rma/rma_context.hpp"

#include <cmath>

namespace tutti {

RmaContext::RmaContext(Resources& resources, Launcher& launcher, Fault& fault)
    : control(resources.control),
      device(resources.device),
      resources(resources),
      fault(fault),
      staged(resources, launcher, fault) {}

std::vector<int> RmaContext::nearby_ranks() const {
  std::vector<int> ranks = resources.topology.neighbours;
  if (resources.remote) std::ranges::copy(resources.remote->domain().peers(), std::back_inserter(ranks));
  return ranks;
}

RouteId RmaContext::route(const Network::Route& route) {
  const std::lock_guard lock(mutex_);
  const std::tuple key{route.peer, route.source, route.target, route.signals};
  const auto found = routes_.find(key);
  return found != routes_.end() ? found->second : routes_.emplace(key, network()->route(route)).first->second;
}

void RmaContext::check_peer(int peer) const { check_index("peer", peer, control.size()); }

bool RmaContext::await(int peer, double seconds, const std::function<bool()>& ready) const {
  using Clock = std::chrono::steady_clock;
  if (std::isnan(seconds)) fail(ncclInvalidArgument, "the time limit is not a number");
  const Clock::time_point start = Clock::now();
  for (SpinWait spin; !ready();) {
    fault.check();
    if (seconds == 0) return false;
    const bool is_late = seconds > 0 && std::chrono::duration<double>(Clock::now() - start).count() >= seconds;
    // A long wait may be cut into many short ones, so one that times out counts too.
    if (is_late || spin.should_check_abort()) report_waiting_for(peer);
    if (is_late) return false;
  }
  return true;
}

void RmaContext::report_waiting_for(int peer) const {
  const int first = std::max(peer, 0), end = peer < 0 ? control.size() : peer + 1;
  for (int rank = first; rank < end; ++rank)
    if (rank != control.rank()) resources.context().watch.report_waiting_for(rank);
}

}  // namespace tutti
