// What a communicator has once all of its ranks have met.
#pragma once
#include <atomic>
#include <mutex>
#include <set>

#include "comm/planned_submission.hpp"
#include "comm/profiler/profiler.hpp"
#include "comm/trace.hpp"
#include "rma/device_api/device_comms.hpp"
#include "status/status_board.hpp"
#include "watchdog/watchdog.hpp"

namespace tutti {

class Engine : public std::enable_shared_from_this<Engine> {
 public:
  /// Collective. `name` starts the communicator's messages.
  Engine(std::unique_ptr<Control> control, std::shared_ptr<Device> device, const Settings& settings,
         const std::string& name, std::shared_ptr<Fault> fault, std::shared_ptr<const ErrorPolls> polls = {});
  /// Waits for the kernels to end.
  ~Engine();

  Control& control() { return *control_; }
  Device& device() { return *device_; }
  const Fault& fault() const { return *fault_; }
  Windows& windows() { return windows_; }
  Resources& resources() { return *resources_; }
  /// Null for a single rank.
  Watchdog* watchdog() { return watchdog_.get(); }
  const std::shared_ptr<Launcher>& launcher() const { return launcher_; }

  /// Made on first use, which waits for no peer.
  Primitives& primitives();
  /// Null until then.
  Primitives* primitives_in_use() const;

  DeviceComms& device_comms() { return *device_comms_; }
  /// Collective.
  void create_device_comm(const DeviceCommRequest& request, void* out);

  /// Plans the calls and launches them.
  void submit(const Submission& submission);
  /// What submit() would do with it.
  Plan plan(const Work& work) const { return plan_call(*planner_, windows_, work).plan; }
  /// The most blocks that the ranks on this GPU have running at once.
  int most_blocks_on_gpu() const;
  bool may_use_more_streams() const;

  /// Returns when every kernel so far has ended, or the communicator has a fault.
  void drain() const;
  /// Gives peers on other hosts a moment to confirm that they have all that was sent.
  void await_delivery() const;
  /// Makes kernels give up, with `reason` as the fault, unless there is one already. It prints nothing.
  void stop(const Error& reason);

  /// Collective. `fault` ends their waits.
  void suspend(const Fault& fault);
  void resume(const Fault& fault);
  bool suspended() const { return suspended_; }

  struct GpuBytes {
    std::size_t suspendable = 0;
    std::size_t lasting = 0;
  };
  GpuBytes gpu_bytes() const;

  bool has_copy_engines() const { return resources_->copy_staging != nullptr; }

 private:
  std::shared_ptr<void> needed_by_graphs(const PlannedSubmission& planned);
  void enqueue(const PlannedSubmission& planned);
  void log_plans(const PlannedSubmission& planned);

  // In the order in which each needs those before it.
  std::string name_;
  bool graph_mixing_;
  SignalCounts signal_counts_;
  std::shared_ptr<Fault> fault_;
  std::shared_ptr<Device> device_;
  std::unique_ptr<Control> control_;
  Tracer tracer_;
  std::shared_ptr<Launcher> launcher_;
  const std::unique_ptr<Resources> resources_;
  mutable std::mutex making_primitives_;
  std::unique_ptr<Primitives> primitives_;
  Windows windows_;
  std::shared_ptr<void> in_shared_context_;
  std::unique_ptr<Planner> planner_;
  std::unique_ptr<Watchdog> watchdog_;
  std::optional<DeviceComms> device_comms_;
  std::optional<StatusListing> listing_;
  std::unique_ptr<Profiler> profiler_;

  std::mutex launching_;
  std::set<std::pair<Kind, std::string_view>> logged_plans_;
  std::atomic<bool> suspended_ = false;
};

}  // namespace tutti
