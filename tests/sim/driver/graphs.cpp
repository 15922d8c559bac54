#include "graphs.hpp"

#include <algorithm>
#include <set>
#include <span>
#include <utility>

namespace sim {
namespace {

thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

std::set<Capture*>& captures() { return lasting<std::set<Capture*>>(); }

/// An instantiated graph. Each node comes after those that it waits for, which it knows by position.
struct Executable {
  struct Item {
    Work work;
    std::vector<std::size_t> after;
  };
  std::vector<Item> items;
  std::vector<std::shared_ptr<void>> user_objects;

  /// Adds the node after all of its ancestors. `places` has those that were added before.
  std::size_t add(CUgraphNode node, std::map<CUgraphNode, std::size_t>& places) {
    if (const auto found = places.find(node); found != places.end()) return found->second;
    Item item{Node::of(node).work};
    for (CUgraphNode earlier : Node::of(node).after) item.after.push_back(add(earlier, places));
    items.push_back(std::move(item));
    return places[node] = items.size() - 1;
  }
};

struct UserObject {
  UserObject(CUhostFn destroy, void* object) : destroy(destroy), object(object) {}
  UserObject(const UserObject&) = delete;
  UserObject& operator=(const UserObject&) = delete;
  ~UserObject() { call_back(destroy, object); }

  CUhostFn destroy;
  void* object;
};

bool has_rejoined(const Capture& capture) {
  std::map<CUgraphNode, std::size_t> ancestors;
  Executable sorted;
  for (CUgraphNode node : capture.streams[0]->nodes) sorted.add(node, ancestors);
  return std::ranges::all_of(capture.streams, [&](const Stream* stream) {
    return std::ranges::all_of(stream->nodes, [&](CUgraphNode node) { return ancestors.contains(node); });
  });
}

Node& node_in(CUgraph graph, CUgraphNode node) {
  auto& nodes = Handles<Graph>::find(graph)->nodes;
  require(std::ranges::find(nodes, node, &Node::handle) != nodes.end(), CUDA_ERROR_INVALID_VALUE,
          "the node is not of this graph");
  return Node::of(node);
}

CUresult capture_info(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                      const CUgraphNode** nodes, size_t* count) {
  return api([&] {
    const Stream& stream = stream_of(handle);
    *status = !stream.capture              ? CU_STREAM_CAPTURE_STATUS_NONE
              : stream.capture->is_invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                           : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
    if (id != nullptr) *id = stream.capture->id;
    if (graph != nullptr) *graph = reinterpret_cast<CUgraph>(stream.capture->graph.get());
    if (nodes != nullptr) *nodes = stream.nodes.data();
    if (count != nullptr) *count = stream.nodes.size();
  });
}

CUresult update_capture(CUstream handle, CUgraphNode* nodes, size_t count, unsigned flags) {
  return api([&] {
    Stream& stream = stream_of(handle);
    require(stream.capture != nullptr, CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
    if (flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES) stream.nodes.clear();
    for (CUgraphNode node : std::span(nodes, count))
      if (std::ranges::count(stream.nodes, node) == 0) stream.nodes.push_back(node);
  });
}

CUresult add_edges(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, size_t count) {
  return api([&] {
    for (std::size_t i = 0; i < count; ++i) {
      auto& after = node_in(graph, to[i]).after;
      require(std::ranges::count(after, from[i]) == 0, CUDA_ERROR_INVALID_VALUE, "the edge exists already");
      after.push_back(node_in(graph, from[i]).handle());
    }
  });
}

CUresult remove_edges(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, size_t count) {
  return api([&] {
    for (std::size_t i = 0; i < count; ++i)
      require(std::erase(node_in(graph, to[i]).after, from[i]) > 0, CUDA_ERROR_INVALID_VALUE, "there is no such edge");
  });
}

// CUDA 12.3 gave edges data. Kernels here never start early, so every edge is an ordinary one.
CUresult capture_info_with_data(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                                const CUgraphNode** nodes, const void** data, size_t* count) {
  if (data != nullptr) *data = nullptr;
  return capture_info(stream, status, id, graph, nodes, count);
}

CUresult update_capture_with_data(CUstream stream, CUgraphNode* nodes, const void*, size_t count, unsigned flags) {
  return update_capture(stream, nodes, count, flags);
}

CUresult add_edges_with_data(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, const void*, size_t count) {
  return add_edges(graph, from, to, count);
}

CUresult remove_edges_with_data(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, const void*,
                                size_t count) {
  return remove_edges(graph, from, to, count);
}

}  // namespace

void require_of(Capture& capture, bool rule_is_kept, CUresult code, const char* reason) {
  capture.is_invalid |= !rule_is_kept;
  require(rule_is_kept, code, reason);
}

void forbid_during_captures() {
  if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (Capture* capture : captures()) {
    const bool concerns_us = capture->thread == std::this_thread::get_id()
                                 ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                                 : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == capture->mode;
    require_of(*capture, !concerns_us, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the call is unsafe during a capture");
  }
}

}  // namespace sim

using namespace sim;

SIM_SINCE(11030, "cuStreamGetCaptureInfo_v2", capture_info)
SIM_SINCE(11030, "cuStreamUpdateCaptureDependencies", update_capture)
SIM_SINCE(10000, "cuGraphAddDependencies", add_edges)
SIM_SINCE(10000, "cuGraphRemoveDependencies", remove_edges)
SIM_SINCE(12030, "cuStreamGetCaptureInfo_v3", capture_info_with_data)
SIM_SINCE(12030, "cuStreamUpdateCaptureDependencies_v2", update_capture_with_data)
SIM_SINCE(12030, "cuGraphAddDependencies_v2", add_edges_with_data)
SIM_SINCE(12030, "cuGraphRemoveDependencies_v2", remove_edges_with_data)

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(thread_mode, *mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return api([&] {
    Stream& stream = stream_of(handle);
    require(stream.capture == nullptr, CUDA_ERROR_ILLEGAL_STATE, "the stream is being captured already");
    stream.capture = std::make_shared<Capture>(Capture{.mode = mode, .streams = {&stream}});
    captures().insert(stream.capture.get());
    CUgraph graph = nullptr;
    Handles<Graph>::add(&graph, stream.capture->graph);
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return api([&] {
    const auto capture = stream_of(handle).capture;
    require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
    require(capture->streams[0] == &stream_of(handle), CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "another stream began it");
    const bool rejoined = has_rejoined(*capture);
    for (Stream* stream : std::exchange(capture->streams, {})) {
      stream->capture = nullptr;
      stream->nodes.clear();
    }
    captures().erase(capture.get());
    *graph = reinterpret_cast<CUgraph>(std::exchange(capture->graph, nullptr).get());
    if (capture->is_invalid || !rejoined) Handles<Graph>::remove(std::exchange(*graph, nullptr));
    require(!capture->is_invalid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture has failed");
    require(rejoined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a stream has not rejoined the one that began the capture");
  });
}

CUresult cuGraphAddEventRecordNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                                   CUevent event) {
  return api([&] {
    const Work work{CU_GRAPH_NODE_TYPE_EVENT_RECORD, at_once({}).start, Handles<Event>::find(event)};
    *node = Handles<Graph>::find(graph)->add(work, {after, after + count});
  });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return api([&] {
    auto& all = Handles<Graph>::find(graph)->nodes;
    for (std::size_t i = 0; nodes != nullptr && i < std::min(*count, all.size()); ++i) nodes[i] = all[i].handle();
    *count = all.size();
  });
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  return api([&] { *type = Node::of(node).work.type; });
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* kernel) {
  return api([&] { *kernel = {.gridDimX = Node::of(node).work.blocks, .gridDimY = 1, .gridDimZ = 1}; });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return api([&] { Handles<Graph>::remove(graph); });
}

CUresult cuUserObjectCreate(CUuserObject* handle, void* object, CUhostFn destroy, unsigned references,
                            unsigned /*flags*/) {
  return api([&] {
    if (references != 1) fail("only user objects with one reference are simulated");
    Handles<UserObject>::add(handle, std::make_shared<UserObject>(destroy, object));
  });
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned /*count*/, unsigned flags) {
  return api([&] {
    Handles<Graph>::find(graph)->user_objects.push_back(Handles<UserObject>::find(object));
    if (flags == CU_GRAPH_USER_OBJECT_MOVE) Handles<UserObject>::remove(object);
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* handle, CUgraph graph_handle, unsigned long long /*flags*/) {
  return api([&] {
    Graph& graph = *Handles<Graph>::find(graph_handle);
    Executable& executable = Handles<Executable>::add(handle);
    executable.user_objects = graph.user_objects;
    std::map<CUgraphNode, std::size_t> places;
    for (Node& node : graph.nodes) executable.add(node.handle(), places);
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return api([&] { Handles<Executable>::remove(executable); });
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  return api([&] {
    const auto executable = Handles<Executable>::find(handle);
    Stream& stream = stream_of(stream_handle);
    Tasks tasks;
    for (const auto& [work, positions] : executable->items) {
      Tasks after = stream.tasks;
      for (const std::size_t position : positions) after.push_back(tasks[position]);
      if (work.event) Handles<Event>::find(work.event.get());
      if (work.type == CU_GRAPH_NODE_TYPE_WAIT_EVENT)
        after.insert(after.end(), work.event->tasks.begin(), work.event->tasks.end());
      tasks.push_back(schedule(*stream.context, work.start(), after));
      if (work.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) static_cast<Frontier&>(*work.event) = {{tasks.back()}};
    }
    tasks.insert(tasks.end(), stream.tasks.begin(), stream.tasks.end());
    const Step keep_alive_until_now = [executable] { return true; };
    stream.tasks = {schedule(*stream.context, keep_alive_until_now, tasks)};
  });
}
