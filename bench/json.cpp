#include <nlohmann/json.hpp>

#include "bench/output.hpp"

namespace tutti::bench {
namespace {

using Json = nlohmann::json;

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json json_of(const Machine& machine) {
  return {{"backend", machine.backend},
          {"model", machine.model},
          {"ranks", machine.ranks},
          {"processes", machine.processes},
          {"gpus", machine.gpus},
          {"ranks_per_gpu", machine.ranks_per_gpu},
          {"copy_bytes_per_us", or_null(machine.copy_speed)}};
}

Json json_of(const LibraryReport& entry) {
  Json json{{"label", entry.library.label}, {"path", entry.library.path}, {"environment", entry.library.environment}};
  json["limits"] = {{"max_ctas", or_null(entry.limits.max_ctas)}, {"variables", entry.limits.variables}};
  if (entry.footprint) {
    json["version"] = entry.footprint->version;
    json["start_ms"] = entry.footprint->start_milliseconds;
    json["gpu_bytes_per_rank"] = or_null(entry.footprint->gpu_bytes_per_rank);
  }
  if (!entry.failure.empty()) json["failure"] = entry.failure;
  if (!entry.advice.empty()) json["advice"] = entry.advice;
  return json;
}

Json json_of(const Row& row, const Outcome& outcome) {
  if (!outcome.timing) return {{"reason", outcome.reason}};
  const double speed = algorithm_bandwidth(row, *outcome.timing);
  return {{"time_us", outcome.timing->microseconds},
          {"algbw", speed},
          {"busbw", speed * row.bus_factor},
          {"wrong", or_null(outcome.timing->wrong)},
          {"calls", outcome.timing->calls}};
}

Json json_of(const Row& row) {
  const Cell& cell = row.cell;
  Json results = Json::array();
  for (const Outcome& outcome : row.outcomes) results.push_back(json_of(row, outcome));
  return {{"operation", name_of(cell.collective)},
          {"size", cell.bytes},
          {"bytes", row.bytes},
          {"type", kTypeNames.at(cell.type)},
          {"redop", op_name_of(cell)},
          {"graph", cell.graph_launches > 0},
          {"offset", cell.offset},
          {"in_place", cell.in_place},
          {"between_kernels", cell.between_kernels},
          {"floor_us", or_null(row.floor_microseconds)},
          {"results", results}};
}

}  // namespace

std::string to_json(const Report& report) {
  Json json{{"format", 1}, {"machine", json_of(report.machine)}, {"libraries", Json::array()}, {"rows", Json::array()}};
  for (const LibraryReport& entry : report.libraries) json["libraries"].push_back(json_of(entry));
  for (const Row& row : report.rows) json["rows"].push_back(json_of(row));
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace tutti::bench
