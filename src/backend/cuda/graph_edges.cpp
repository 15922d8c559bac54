#include "backend/cuda/graph_edges.hpp"

namespace tutti {
namespace {

constexpr const void* kOrdinaryEdge = nullptr;
constexpr std::size_t kOne = 1;

void* newest(const char* with_data, const char* without) {
  return find_in_driver(edges_have_data() ? with_data : without);
}

CUresult change_edge(void* function, CUgraph graph, CUgraphNode from, CUgraphNode to) {
  return edges_have_data() ? call_untyped(function, graph, &from, &to, kOrdinaryEdge, kOne)
                           : call_untyped(function, graph, &from, &to, kOne);
}

}  // namespace

CUresult get_capture_info(CUstream stream, CUstreamCaptureStatus& status, cuuint64_t& id, CUgraph& graph,
                          const CUgraphNode*& last_nodes, std::size_t& last_count) {
  static void* const function = newest("cuStreamGetCaptureInfo_v3", "cuStreamGetCaptureInfo_v2");
  const void* data = nullptr;
  return edges_have_data() ? call_untyped(function, stream, &status, &id, &graph, &last_nodes, &data, &last_count)
                           : call_untyped(function, stream, &status, &id, &graph, &last_nodes, &last_count);
}

CUresult add_capture_dependency(CUstream stream, CUgraphNode node) {
  static void* const function = newest("cuStreamUpdateCaptureDependencies_v2", "cuStreamUpdateCaptureDependencies");
  constexpr unsigned kAdd = CU_STREAM_ADD_CAPTURE_DEPENDENCIES;
  return edges_have_data() ? call_untyped(function, stream, &node, kOrdinaryEdge, kOne, kAdd)
                           : call_untyped(function, stream, &node, kOne, kAdd);
}

CUresult add_edge(CUgraph graph, CUgraphNode from, CUgraphNode to) {
  static void* const function = newest("cuGraphAddDependencies_v2", "cuGraphAddDependencies");
  return change_edge(function, graph, from, to);
}

CUresult remove_edge(CUgraph graph, CUgraphNode from, CUgraphNode to) {
  static void* const function = newest("cuGraphRemoveDependencies_v2", "cuGraphRemoveDependencies");
  return change_edge(function, graph, from, to);
}

}  // namespace tutti
