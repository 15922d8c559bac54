#include <algorithm>
#include <future>

#include "graphs.hpp"

namespace sim {
namespace {

template <class Element>
void merge(std::vector<Element>& into, const std::vector<Element>& more) {
  for (const Element& element : more)
    if (std::ranges::find(into, element) == into.end()) into.push_back(element);
}

void wait_for_captured(Stream& stream, const Event& event) {
  Capture& capture = *event.capture;
  require(!capture.streams.empty(), CUDA_ERROR_INVALID_VALUE, "the event belongs to a capture that has ended");
  if (stream.capture == nullptr) {
    stream.capture = event.capture;
    capture.streams.push_back(&stream);
  }
  require_of(capture, stream.capture == event.capture, CUDA_ERROR_STREAM_CAPTURE_MERGE, "it would merge two captures");
  merge(stream.nodes, event.nodes);
}

}  // namespace

Work at_once(CUgraphNodeType type, const std::function<void()>& action) {
  return {type, [action] { return [action] { return action(), true; }; }};
}

Stream& stream_of(CUstream handle) {
  if (handle != nullptr && handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD)
    return *Handles<Stream>::find(handle);
  return lasting<std::map<const Context*, Stream>>()[&current_context()];
}

void submit(CUstream handle, const Work& work) {
  Stream& stream = stream_of(handle);
  if (stream.capture == nullptr) {
    stream.tasks = {schedule(*stream.context, work.start(), stream.tasks)};
    return;
  }
  require(!stream.capture->is_invalid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture has failed");
  stream.nodes = {stream.capture->graph->add(work, stream.nodes)};
}

void record(CUevent event_handle, CUstream handle) {
  Event& event = *Handles<Event>::find(event_handle);
  const Stream& stream = stream_of(handle);
  require(event.context == stream.context, CUDA_ERROR_INVALID_HANDLE, "the event and stream differ in context");
  if (stream.capture == nullptr && stream.tasks.empty()) submit(handle, at_once(CU_GRAPH_NODE_TYPE_EMPTY));
  static_cast<Frontier&>(event) = static_cast<const Frontier&>(stream);
}

}  // namespace sim

using namespace sim;

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  return api([&] { Handles<Stream>::add(stream); });
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  return api([&] { *id = stream_of(stream).id; });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return api([&] {
    const Stream& stream = stream_of(handle);
    if (stream.capture)
      require_of(*stream.capture, false, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured");
    forbid_during_captures();
    wait_for(stream.tasks);
  });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event_handle, unsigned flags) {
  return api([&] {
    Stream& stream = stream_of(handle);
    const auto event = Handles<Event>::find(event_handle);
    if (flags == CU_EVENT_WAIT_EXTERNAL) {
      require(stream.capture != nullptr, CUDA_ERROR_ILLEGAL_STATE, "only a capture can wait for an external event");
      return submit(handle, {CU_GRAPH_NODE_TYPE_WAIT_EVENT, at_once({}).start, event});
    }
    if (event->capture) return wait_for_captured(stream, *event);
    if (stream.capture)
      require_of(*stream.capture, event->tasks.empty(), CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                 "the event was recorded outside the capture");
    merge(stream.tasks, event->tasks);
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
  const auto start = [=]() -> Step {
    return [=, call = std::shared_future<void>()]() mutable {
      if (!call.valid()) call = std::async(std::launch::async, call_back, function, argument);
      return call.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    };
  };
  return api([&] { submit(stream, {CU_GRAPH_NODE_TYPE_HOST, start}); });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return api([&] { Handles<Event>::add(event); });
}

CUresult cuEventDestroy(CUevent event) {
  return api([&] { Handles<Event>::remove(event); });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return api([&] { record(event, stream); });
}

CUresult cuEventQuery(CUevent handle) {
  return api([&] {
    const Event& event = *Handles<Event>::find(handle);
    if (event.capture) require_of(*event.capture, false, CUDA_ERROR_CAPTURED_EVENT, "the event is part of a capture");
    forbid_during_captures();
    require(are_done(event.tasks), CUDA_ERROR_NOT_READY);
  });
}
