// One rank's communicator, from the init call to its end. It exists before the ranks have met, so that it can be
// asked for its state, and aborted, meanwhile.
#pragma once
#include <atomic>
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

/// Safe to use from any thread.
class Communicator {
 public:
  /// Reads the settings and takes GPU `ordinal`, or the current one. A failure in that is thrown by join(), once the
  /// other ranks have been told.
  explicit Communicator(Config config, std::optional<int> ordinal = {});
  /// A child has its parent's settings and GPU.
  Communicator(const Communicator& parent, Config config);

  /// Meets the other ranks. Call it once.
  void join(const ncclUniqueId& id, int rank, int size);

  const Settings& settings() const { return settings_; }
  const Config& config() const { return config_; }

  /// These throw until the ranks have met.
  std::shared_ptr<Engine> engine() const;
  int rank() const { return engine()->control().rank(); }
  int size() const { return engine()->control().size(); }
  const std::shared_ptr<Device>& device() const { return device_; }

  /// What ncclCommGetAsyncError reports. Takes no lock.
  ncclResult_t state() const;
  const Fault& fault() const { return *fault_; }
  bool revoked() const { return revoked_; }

  /// Brackets an operation that a non-blocking communicator runs in the background.
  void begin_background() { ++in_background_; }
  void end_background(const Error* failure);

  /// Raised only by abort(). It ends the waits of operations that must work after a fault, such as a shrink.
  const Fault& aborted() const { return aborted_; }
  /// Until the next call, abort() also aborts `child`.
  void adopt(const std::shared_ptr<Communicator>& child);
  /// Counts from one for each key. Ranks that make the same calls get the same numbers.
  int next_number(const std::string& key);

  void revoke();
  void abort();
  /// Waits for the calls made so far, unless there is a fault, and lets go of everything. Needs no peer to do the same.
  void close();

  ncclRedOp_t add_reduction(const PreMulSum& reduction);
  PreMulSum reduction(ncclRedOp_t op) const;
  void remove_reduction(ncclRedOp_t op);

 private:
  std::string describe(const Control& control) const;
  void stop(const Error& reason);

  Settings environment_;  ///< Without `config_`, for children that bring their own.
  Settings settings_;
  Config config_;
  std::shared_ptr<Device> device_;
  std::optional<Error> early_error_;

  const std::shared_ptr<Fault> fault_ = std::make_shared<Fault>();
  Fault aborted_;
  std::atomic<int> in_background_ = 0;
  std::atomic<bool> revoked_ = false;

  mutable std::mutex mutex_;
  std::shared_ptr<Engine> engine_;
  std::weak_ptr<Communicator> child_;
  std::map<std::string, int> numbers_;
  std::map<int, PreMulSum> reductions_;
};

/// Destroys `owner`'s object once `launcher` is idle. Returns when that is done, or after a moment if a kernel is
/// still queued or CUDA makes the release wait for someone else's; it then finishes in the background.
void retire(std::shared_ptr<void> owner, std::shared_ptr<Launcher> launcher);

}  // namespace tutti
