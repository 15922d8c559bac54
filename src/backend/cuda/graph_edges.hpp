// The calls on a graph's edges, which CUDA 12.3 replaced when edges gained data. Each takes the driver's newest form.
#pragma once
#include "backend/cuda/driver.hpp"

namespace tutti {

/// Whether a graph can hold a kernel that starts early.
inline bool edges_have_data() { return driver_version() >= 12030; }

/// `last_nodes` are those that the next would follow.
CUresult get_capture_info(CUstream stream, CUstreamCaptureStatus& status, cuuint64_t& id, CUgraph& graph,
                          const CUgraphNode*& last_nodes, std::size_t& last_count);
CUresult add_capture_dependency(CUstream stream, CUgraphNode node);
CUresult add_edge(CUgraph graph, CUgraphNode from, CUgraphNode to);
CUresult remove_edge(CUgraph graph, CUgraphNode from, CUgraphNode to);

}  // namespace tutti
