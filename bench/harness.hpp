// The ranks of a run, with their devices and the threads that drive them.
#pragma once
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "bench/device.hpp"
#include "bench/plan.hpp"
#include "bench/processes.hpp"

namespace tutti::bench {

struct Rank {
  int number;         ///< In the communicator.
  std::size_t local;  ///< Among this process's ranks.
  std::unique_ptr<Device> device;
  Gpu* gpu;  ///< The same device, or null on the host backend.
};

/// The ranks that one thread drives.
using ThreadRanks = std::span<const Rank>;

class Harness {
 public:
  /// Starts CUDA, and sets the variables that the libraries need for this layout unless the user has set them.
  Harness(const Plan& plan, const Processes& processes);

  const Processes& processes() const { return processes_; }
  const Machine& machine() const { return machine_; }
  const std::vector<Rank>& ranks() const { return ranks_; }

  /// Runs `step` on every thread at once, and returns when all have finished in every process. If it threw anywhere,
  /// this throws everywhere. Nothing that may wait for the whole GPU should share a step with a collective.
  void each_thread(const std::function<void(ThreadRanks)>& step) const;
  void each_rank(const std::function<void(const Rank&)>& step) const;

 private:
  void open_devices(const Plan& plan);
  void describe_gpus(int gpus);

  const Processes& processes_;
  std::size_t ranks_per_thread_;
  Machine machine_;
  std::vector<Rank> ranks_;
};

}  // namespace tutti::bench
