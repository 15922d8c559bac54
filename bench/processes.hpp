// The processes of a run: those that a launcher started, or else this one alone.
#pragma once
#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "bench/nccl_api.hpp"

namespace tutti::bench {

/// How the processes talk, apart from what is being measured. Every process makes the same calls.
class SideChannel {
 public:
  SideChannel() = default;
  SideChannel(const SideChannel&) = delete;
  SideChannel& operator=(const SideChannel&) = delete;
  virtual ~SideChannel() = default;

  /// `op` is ncclSum or ncclMax.
  virtual void reduce(std::span<double> values, ncclRedOp_t op) = 0;
  virtual void broadcast(std::span<char> bytes, int root) = 0;
};

/// Open MPI is loaded only under mpirun, so the benchmark starts on machines that lack it. Use it on one thread.
class Processes {
 public:
  /// Those of Open MPI's mpirun, or this one alone.
  Processes();
  /// Collective.
  Processes(int index, int count, std::unique_ptr<SideChannel> channel);

  int index() const { return index_; }
  int count() const { return count_; }
  int index_on_host() const { return index_on_host_; }
  int count_on_host() const { return count_on_host_; }

  /// Each replaces its argument on every process.
  void take_maximum(std::span<double> values) const;
  void take_sum(double& value) const;
  void take_first(ncclUniqueId& id) const;
  /// The first process whose `words` are not empty gives them to all, after its number if it is not process 0.
  void take_any(std::string& words) const;
  void barrier() const;

  /// MPI_Allreduce behind NCCL's interface, to be measured like any library. It sums floats in host memory.
  NcclApi as_library() const;

 private:
  bool under_mpirun_ = false;
  int index_;
  int count_;
  int index_on_host_;
  int count_on_host_;
  std::unique_ptr<SideChannel> channel_;  ///< Null if there is no launcher.
};

}  // namespace tutti::bench
