// NCCL_LAUNCH_ORDER_IMPLICIT: the kernels of all communicators on a GPU start in the order in which they were issued,
// so that no rank fills its GPU with one kernel while a peer fills its own with another. Graphs are not ordered.
#pragma once
#include <mutex>

#include "backend/cuda/event.hpp"

namespace tutti {

class LaunchOrder {
 public:
  explicit LaunchOrder(CUcontext context) : events_{Event(context), Event(context)} {}

  /// Makes `stream` wait for the last kernel to start, and calls `launch` with the event that its own kernel's start
  /// must record.
  template <class Launch>
  void take_turn(CUstream stream, const Launch& launch) {
    const std::lock_guard lock(mutex_);
    events_[last_].hold(stream);
    launch(events_[1 - last_]);
    last_ = 1 - last_;
  }

 private:
  std::mutex mutex_;
  Event events_[2];
  int last_ = 0;
};

}  // namespace tutti
