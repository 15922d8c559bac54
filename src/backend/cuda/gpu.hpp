#pragma once
#include <atomic>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "backend/cuda/first_use.hpp"
#include "backend/cuda/idle_gate.hpp"
#include "backend/cuda/launch_order.hpp"
#include "backend/device.hpp"

namespace tutti {

/// What all communicators on one CUDA context share. It lasts as long as the process, because unloading a module
/// waits for every running kernel.
class Gpu {
 public:
  /// GPU `ordinal`'s primary context, or the calling thread's current context.
  static Gpu& open(std::optional<int> ordinal);

  Gpu(CUcontext context, CUdevice device);

  CUcontext context() const { return context_; }
  CUdevice device() const { return device_; }
  const DeviceInfo& info() const { return info_; }

  /// For our own copies. There is only one, since streams share a few hardware queues, and two that share one wait
  /// for each other.
  CUstream side_stream() const { return side_stream_; }

  /// A stream for the caller alone, until it lets go. Streams are reused, so that as few as possible share a queue.
  std::shared_ptr<CUstream_st> borrow_stream();

  FirstUses::Mutex& first_use_mutex() { return first_use_mutex_; }
  IdleGate& idle_gate() { return idle_gate_; }
  LaunchOrder& launch_order() { return launch_order_; }

  void load(const Module& module);
  /// After its module has been loaded.
  CUfunction function(Kernel kernel);

  /// Code that was compiled for less than sm_90 has no multicast and does not wait for the kernel before it, whichever
  /// GPU runs it.
  bool has_hopper_kernels() const { return compiled_for_ >= 90; }

 private:
  CUcontext context_;
  CUdevice device_;
  DeviceInfo info_;
  CUstream side_stream_;
  FirstUses::Mutex first_use_mutex_;
  IdleGate idle_gate_;
  LaunchOrder launch_order_;

  std::mutex lending_;
  std::vector<CUstream> spare_streams_;

  std::atomic<int> compiled_for_ = 0;
  std::mutex mutex_;
  std::set<const Module*> modules_;
  std::unordered_map<Kernel, CUfunction> functions_;
};

/// The GPUs that this process can see.
int gpu_count();

}  // namespace tutti
