// Streams, events and graphs. Work that a stream is given becomes a task, or a node if the stream is being captured.
#pragma once
#include <deque>
#include <thread>

#include "scheduler.hpp"

namespace sim {

struct Event;

struct Work {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  std::function<Step()> start;   ///< Called for each replay.
  std::shared_ptr<Event> event;  ///< That it records or waits for.
  unsigned blocks = 0;           ///< Of a kernel.
};

/// Work that is done in one step.
Work at_once(
    CUgraphNodeType type, const std::function<void()>& action = [] {});

struct Node {
  Work work;
  std::vector<CUgraphNode> after;

  CUgraphNode handle() { return reinterpret_cast<CUgraphNode>(this); }
  static Node& of(CUgraphNode handle) { return *reinterpret_cast<Node*>(handle); }
};

struct Graph {
  std::deque<Node> nodes;
  std::vector<std::shared_ptr<void>> user_objects;

  CUgraphNode add(Work work, std::vector<CUgraphNode> after) {
    return nodes.emplace_back(Node{std::move(work), std::move(after)}).handle();
  }
};

struct Stream;

struct Capture {
  unsigned long long id = next_id();
  std::thread::id thread = std::this_thread::get_id();
  CUstreamCaptureMode mode;
  std::shared_ptr<Graph> graph = std::make_shared<Graph>();
  std::vector<Stream*> streams;  ///< The first began it. Empty once it has ended.
  bool is_invalid = false;
};

/// What comes next must wait for these tasks, or during a capture for these nodes.
struct Frontier {
  Tasks tasks;
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> nodes;
};

struct Stream : Frontier {
  const Context* context = &current_context();
  unsigned long long id = next_id();
  bool has_had_kernel = false;
};

struct Event : Frontier {
  const Context* context = &current_context();
};

/// The default stream is like any other: it does not wait for the rest.
Stream& stream_of(CUstream handle);

void submit(CUstream handle, const Work& work);
void record(CUevent event, CUstream handle);

/// A broken rule of capture also spoils the capture.
void require_of(Capture& capture, bool rule_is_kept, CUresult code, const char* reason);

/// For the calls that CUDA counts as unsafe while a capture is under way, unless this thread's mode is relaxed.
void forbid_during_captures();

}  // namespace sim
