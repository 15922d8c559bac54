// What one row of the table measures, and the buffers that it needs.
#pragma once
#include <nccl.h>

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace tutti::bench {

/// SendRecv is a grouped shift round the ring. Rooted collectives have rank 0 as their root.
enum class Collective { AllReduce, AllGather, ReduceScatter, Broadcast, AlltoAll, SendRecv, Reduce, Gather, Scatter };

/// Names are nccl-tests'. Each array is indexed by its enumeration.
inline constexpr std::array<std::string_view, 9> kCollectiveNames{
    "all_reduce", "all_gather", "reduce_scatter", "broadcast", "alltoall", "sendrecv", "reduce", "gather", "scatter"};
inline constexpr std::array<std::string_view, ncclNumTypes> kTypeNames{
    "int8", "uint8", "int32", "uint32", "int64", "uint64", "half", "float", "double", "bfloat16", "f8e4m3", "f8e5m2"};
inline constexpr std::array<std::string_view, ncclNumOps> kOpNames{"sum", "prod", "max", "min", "avg"};

std::string_view name_of(Collective collective);
bool reduces(Collective collective);
bool has_in_place_form(Collective collective);
std::size_t width_of(ncclDataType_t type);

struct Cell {
  Collective collective = Collective::AllReduce;
  std::size_t bytes = 0;  ///< The larger of a rank's two buffers, before rounding down to whole elements.
  ncclDataType_t type = ncclFloat32;
  ncclRedOp_t op = ncclSum;
  int graph_launches = 0;  ///< How often a batch replays its graph. 0 makes eager calls.
  std::size_t offset = 0;  ///< Elements by which both buffers are moved off their alignment.
  bool in_place = false;
  bool between_kernels = false;  ///< An empty kernel comes before each call, so that calls cannot overlap.
};

/// Such as "all_reduce of 1024 bytes".
std::string describe(const Cell& cell);
/// "none" if it does not reduce.
std::string_view op_name_of(const Cell& cell);
/// The size of a buffer that serves them all.
std::size_t buffer_bytes(std::span<const Cell> cells);

/// A cell on a given number of ranks. Each buffer is one part, or one part for each rank.
struct Shape {
  Shape(const Cell& cell, int ranks);

  std::size_t count;  ///< Elements in a part, which is what NCCL's functions take.
  std::size_t part_bytes;
  std::size_t bytes;  ///< The larger buffer.
  std::size_t send_parts;
  std::size_t recv_parts;
};

/// nccl-tests' bus bandwidth, as a multiple of bytes over time.
double bus_factor(Collective collective, int ranks);

/// The bytes of every rank's input plus those of every rank's output.
double memory_traffic(const Cell& cell, int ranks);

}  // namespace tutti::bench
