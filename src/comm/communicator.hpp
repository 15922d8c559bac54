// One rank's communicator, from the init call to its end. It exists before the ranks have met, so that it can be
// asked for its state, and aborted, meanwhile.
#pragma once
#include <atomic>
#include <forward_list>
#include <map>
#include <mutex>
#include <optional>

#include "comm/config.hpp"
#include "comm/engine.hpp"

namespace tutti {

/// A reduction made by ncclRedOpCreatePreMulSum.
struct PreMulSum {
  Type type;
  std::uint64_t scalar;  ///< Its bits, or its address.
  bool is_address;
};

/// What ncclCommInitRank takes.
struct InitArguments {
  ncclUniqueId id;
  int rank;
  int size;
};

/// Safe to use from any thread.
class Communicator {
 public:
  /// Reads the settings and takes GPU `ordinal`, or the current one. A failure in that is thrown by join(), once the
  /// other ranks have been told.
  explicit Communicator(Config config, std::optional<int> ordinal = {});
  /// A child has its parent's settings and GPU.
  Communicator(const Communicator& parent, Config config);

  /// Initialises it together with the other ranks. Call it once.
  void join(const InitArguments& arguments) { set_up(bootstrap(arguments)); }
  /// Its two halves. The rendezvous waits for `extra_seconds` more than TUTTI_INIT_SECONDS.
  std::unique_ptr<Control> bootstrap(const InitArguments& arguments, double extra_seconds = 0);
  void set_up(std::unique_ptr<Control> control);

  const Settings& settings() const { return settings_; }
  const Config& config() const { return config_; }

  /// These throw until the ranks have met.
  std::shared_ptr<Engine> engine() const;
  int rank() const { return engine()->control().rank(); }
  int size() const { return engine()->control().size(); }
  const std::shared_ptr<Device>& device() const { return device_; }

  /// What ncclCommGetAsyncError reports. Takes no lock.
  ncclResult_t state() const;
  void note_error_poll() { polls_->note(Clock::now()); }
  /// The error that goes with the state.
  const Fault& fault() const;
  /// Ends the waits of join(), whether it has begun or not.
  Fault& join_fault() { return *fault_; }
  bool revoked() const { return revoked_; }

  /// Brackets an operation that a non-blocking communicator runs in the background.
  /// Its failure is the communicator's state until the next one begins.
  void begin_background();
  void end_background(const Error* failure);
  /// Set while the latest of them is a grow or a revoke, during which NCCL refuses no call.
  bool takes_calls_meanwhile() const { return takes_calls_meanwhile_; }
  void take_calls_meanwhile(bool takes) { takes_calls_meanwhile_ = takes; }

  /// Raised only by abort().
  const Fault& aborted() const { return aborted_; }
  /// Throws if it has been aborted. Otherwise abort() does not return before `step` has.
  void unless_aborted(const std::function<void()>& step);
  /// Until `child` has joined, abort() and revoke() end its waits too.
  void adopt(const std::shared_ptr<Communicator>& child);
  /// Counts from one for each key. Ranks that make the same calls get the same numbers.
  int next_number(const std::string& key);

  /// Runs `steps`, which all ranks take together in all-gathers, under the watchdog's eye. `name` is the entry point's.
  void collectively(std::string_view name, const std::function<void()>& steps);
  /// The same, with a fault of their own for the steps to watch.
  void collectively(std::string_view name, Fault& fault, const std::function<void()>& steps) const;

  /// Collective. They work after a revoke too.
  void suspend();
  void resume();
  /// Keeps the id of ncclCommGetUniqueId for the next grow, which takes it.
  std::optional<ncclUniqueId> exchange_grow_id(const std::optional<ncclUniqueId>& id);

  /// Ends the calls in flight. If there are any, that leaves the communicator as good as revoked.
  void interrupt();
  void revoke();
  void abort();
  /// Waits for the calls made so far, unless there is a fault.
  void drain() const;
  /// Waits for its kernels to end, whatever the fault.
  void quiesce() const;
  /// Waits for the calls made so far, unless there is a fault, and lets go of everything. Needs no peer to do the same.
  void close();

  ncclRedOp_t add_reduction(const PreMulSum& reduction);
  PreMulSum reduction(ncclRedOp_t op) const;
  void remove_reduction(ncclRedOp_t op);

 private:
  std::string describe(const Control& control) const;
  std::shared_ptr<Engine> engine_if_any() const;
  void change_memory(std::string_view name, void (Engine::*change)(const Fault&));
  void stop(const Error& reason);
  void stop_children(const Error& reason);

  Settings environment_;  ///< Without `config_`, for children that bring their own.
  Settings settings_;
  Config config_;
  std::shared_ptr<Device> device_;
  std::optional<Error> early_error_;

  const std::shared_ptr<Fault> fault_ = std::make_shared<Fault>();
  const std::shared_ptr<ErrorPolls> polls_ = std::make_shared<ErrorPolls>();
  Fault aborted_;
  std::atomic<int> in_background_ = 0;
  std::atomic<bool> takes_calls_meanwhile_ = false;
  std::atomic<bool> revoked_ = false;
  std::atomic<bool> stopped_ = false;                 ///< The program has asked for that, so the fault is no error.
  std::atomic<const Fault*> last_failure_ = nullptr;  ///< In the background.
  std::atomic<bool> failure_stands_ = false;

  mutable std::mutex mutex_;
  std::shared_ptr<Engine> engine_;
  std::forward_list<Fault> failures_;  ///< Readers take no lock, so none is ever dropped.
  std::vector<std::weak_ptr<Communicator>> children_;
  bool children_stopped_ = false;
  std::optional<ncclUniqueId> grow_id_;
  std::map<std::string, int> numbers_;
  std::map<int, PreMulSum> reductions_;
};

/// Destroys `owner`'s object once `launcher` is idle. Returns when that is done, or after a moment if a kernel is
/// still queued or CUDA makes the release wait for someone else's; it then finishes in the background.
void retire(std::shared_ptr<void> owner, std::shared_ptr<Launcher> launcher);

}  // namespace tutti
