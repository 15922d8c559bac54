#include "bench/cell.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace tutti::bench {
namespace {

using enum Collective;

std::size_t parts_sent(Collective collective, int ranks) {
  return collective == ReduceScatter || collective == AlltoAll || collective == Scatter ? ranks : 1;
}

std::size_t parts_received(Collective collective, int ranks) {
  return collective == AllGather || collective == AlltoAll || collective == Gather ? ranks : 1;
}

}  // namespace

std::string_view name_of(Collective collective) { return kCollectiveNames.at(static_cast<std::size_t>(collective)); }

bool reduces(Collective collective) {
  return collective == AllReduce || collective == ReduceScatter || collective == Reduce;
}

std::size_t width_of(ncclDataType_t type) {
  static constexpr std::array<std::size_t, ncclNumTypes> kWidths{1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return kWidths.at(type);
}

std::string describe(const Cell& cell) { return text("{} of {} bytes", name_of(cell.collective), cell.bytes); }

std::string_view op_name_of(const Cell& cell) { return reduces(cell.collective) ? kOpNames.at(cell.op) : "none"; }

bool has_in_place_form(Collective collective) {
  return collective != Collective::AlltoAll && collective != Collective::SendRecv;
}

std::size_t buffer_bytes(std::span<const Cell> cells) {
  std::size_t bytes = 0;
  for (const Cell& cell : cells) bytes = std::max(bytes, cell.bytes + cell.offset * width_of(cell.type));
  return bytes;
}

Shape::Shape(const Cell& cell, int ranks)
    : send_parts(parts_sent(cell.collective, ranks)), recv_parts(parts_received(cell.collective, ranks)) {
  const std::size_t parts = std::max(send_parts, recv_parts);
  count = cell.bytes / width_of(cell.type) / parts;
  part_bytes = count * width_of(cell.type);
  bytes = part_bytes * parts;
}

double bus_factor(Collective collective, int ranks) {
  const double remote_share = (ranks - 1.0) / ranks;
  if (collective == AllReduce) return 2 * remote_share;
  return collective == Broadcast || collective == Reduce || collective == SendRecv ? 1 : remote_share;
}

double memory_traffic(const Cell& cell, int ranks) {
  const Shape shape(cell, ranks);
  const std::size_t senders = cell.collective == Broadcast || cell.collective == Scatter ? 1 : ranks;
  const std::size_t receivers = cell.collective == Reduce || cell.collective == Gather ? 1 : ranks;
  return static_cast<double>(shape.part_bytes * (senders * shape.send_parts + receivers * shape.recv_parts));
}

}  // namespace tutti::bench
