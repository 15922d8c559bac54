// NCCL_LAUNCH_ORDER_IMPLICIT: the kernels of all communicators on a GPU start in the order in which they were issued,
// so that no rank fills its GPU with one kernel while a peer fills its own with another.
#pragma once
#include <mutex>

#include "backend/cuda/event.hpp"

namespace tutti {

class LaunchOrder {
 public:
  explicit LaunchOrder(CUcontext context) : eager_(context), captured_(context) {}

  /// Makes `stream` wait for the last kernel to start, and calls `launch` with the event that its own kernel's start
  /// must record. `capture` is the id of the stream's capture, or zero. Graphs are ordered only within themselves.
  template <class Launch>
  void take_turn(CUstream stream, cuuint64_t capture, const Launch& launch) {
    const std::lock_guard lock(mutex_);
    const Event& event = capture == 0 ? eager_ : captured_;
    if (capture == 0 || capture == last_capture_) event.hold(stream);
    launch(event);
    if (capture != 0) last_capture_ = capture;
  }

 private:
  std::mutex mutex_;
  Event eager_;
  Event captured_;
  cuuint64_t last_capture_ = 0;
};

}  // namespace tutti
