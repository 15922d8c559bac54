// Tells a link that broke from one whose peer left. Both look alike to the proxy, but only the first is a fault: a
// rank's last credit may well go to a peer that has finished, and the watchdog reports a dead peer that is awaited.
#pragma once
#include <atomic>
#include <list>
#include <memory>

#include "base/clock.hpp"
#include "transport/bootstrap/control.hpp"
#include "transport/bootstrap/frame.hpp"

namespace tutti {

class LivenessProbe {
 public:
  /// Also answers the peers' probes, for the Network that has `secret`.
  LivenessProbe(Control& control, const Secret& secret);
  LivenessProbe(const LivenessProbe&) = delete;
  LivenessProbe& operator=(const LivenessProbe&) = delete;
  ~LivenessProbe() { leave(); }

  /// From now on peers hear that this rank has left. Call it before closing any link.
  void leave() { *present_ = false; }

  /// Has tick() ask `peer`, over the control plane, whether it still has the Network of `secret`.
  void start(int peer, const Secret& secret, Error error);

  /// Throws the error of a peer that has not left.
  void tick();

 private:
  struct Check {
    int peer;
    Secret secret;
    Error error;
    Clock::time_point due;
    std::unique_ptr<AsyncRpc> rpc;
  };
  bool has_left(Check& check);

  Control& control_;
  std::shared_ptr<std::atomic<bool>> present_;  // Shared with the handler, which outlives this object.
  std::list<Check> checks_;
};

}  // namespace tutti
