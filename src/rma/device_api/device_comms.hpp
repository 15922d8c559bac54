// What lies behind the ncclDevComms of one communicator.
#pragma once
#include "rma/device_api/gin_queues.hpp"
#include "rma/device_api/requirements.hpp"
#include "watchdog/watchdog.hpp"

namespace tutti {

/// Safe to use from any thread. It costs nothing until the first is created.
class DeviceComms {
 public:
  /// `watchdog` is null for a single rank.
  DeviceComms(Resources& resources, Windows& windows, Watchdog* watchdog, const Fault& fault)
      : resources_(resources), windows_(windows), watchdog_(watchdog), fault_(fault) {}
  ~DeviceComms();

  /// Collective. `out` is the caller's ncclDevComm.
  void create(Primitives& primitives, const DeviceCommRequest& request, void* out);
  /// Involves no peer, and waits for the GIN requests that have been posted. Returns what is left to release, which
  /// must not outlive this.
  std::shared_ptr<void> destroy(const void* comm);
  /// The same for all that are left, when their communicator is destroyed. Their memory stays until this ends.
  void close();

  /// Before a window goes: gives peers' GIN requests that have arrived a moment to be carried out.
  void settle();
  /// After a fault, kernels run until they have seen the abort flag, and the program may not have waited for that. So
  /// all that they touch must stay until this ends.
  bool may_have_stray_kernels() const;

  std::size_t gpu_bytes() const;

 private:
  struct Comm;

  void agree_on(GinShape shape) const;

  Resources& resources_;
  Windows& windows_;
  Watchdog* watchdog_;
  const Fault& fault_;

  mutable std::mutex mutex_;   // Guards all that follows.
  RmaProxy* proxy_ = nullptr;  // Once any has GIN.
  std::vector<std::shared_ptr<Comm>> kept_after_fault_;
  std::map<ncclWindow_t, std::shared_ptr<Comm>> comms_;  // By resource window.
};

}  // namespace tutti
