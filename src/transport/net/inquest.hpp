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

class Inquest {
 public:
  /// Also answers the peers' inquests, for the Network that has `secret`.
  Inquest(Control& control, const Secret& secret);
  Inquest(const Inquest&) = delete;
  Inquest& operator=(const Inquest&) = delete;
  ~Inquest() { leave(); }

  /// From now on peers hear that this rank has left. Call it before closing any link.
  void leave() { *present_ = false; }

  /// Has tick() ask `peer`, over the control plane, whether it still has the Network of `secret`.
  void open(int peer, const Secret& secret, Error error);

  /// Throws the error of a peer that has not left.
  void tick();

 private:
  struct Case {
    int peer;
    Secret secret;
    Error error;
    Clock::time_point due;
    std::unique_ptr<AsyncRpc> rpc;
  };
  bool has_left(Case& about);

  Control& control_;
  std::shared_ptr<std::atomic<bool>> present_;  // Shared with the handler, which outlives this object.
  std::list<Case> cases_;
};

}  // namespace tutti
