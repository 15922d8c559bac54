#pragma once
#include "backend/cuda/driver.hpp"

namespace tutti {

/// An event without timing. Its context must be current for record() and hold().
class Event {
 public:
  explicit Event(CUcontext context) : context_(context) {
    const ContextScope scope(context_);
    check(driver().cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING), "create an event");
  }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() {
    const ContextScope scope(context_);
    driver().cuEventDestroy(event_);
  }

  CUevent get() const { return event_; }
  void record(CUstream stream) const { check(driver().cuEventRecord(event_, stream), "record an event"); }
  void hold(CUstream stream, unsigned flags = CU_EVENT_WAIT_DEFAULT) const {
    check(driver().cuStreamWaitEvent(stream, event_, flags), "make a stream wait for an event");
  }
  /// Makes `waiter` wait for what `stream` holds now.
  void order(CUstream stream, CUstream waiter) const {
    record(stream);
    hold(waiter);
  }

 private:
  CUcontext context_;
  CUevent event_ = nullptr;
};

}  // namespace tutti
