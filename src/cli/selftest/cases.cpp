#include "cli/selftest/cases.hpp"

#include <algorithm>

#include "transport/net/transport_factory.hpp"

namespace tutti::cli {
namespace {

using bench::Cell;
using bench::Collective;
using Cells = std::vector<Cell>;

/// Each rank's part has a few elements at least, and graphs are used where there are any.
Cell fitted(Cell cell, const bench::Machine& machine) {
  cell.bytes = std::max(cell.bytes, 3 * bench::width_of(cell.type) * machine.ranks);
  cell.graph_launches = machine.gpus > 0 ? 1 : 0;
  return cell;
}

/// The largest size takes many rounds. Types, alignments and placements take turns.
Cells every_operation(const bench::Machine& machine) {
  constexpr std::array kTypes{ncclBfloat16, ncclFloat32, ncclFloat16, ncclInt32, ncclFloat64};
  Cells cells;
  for (const std::size_t bytes : {0, 5'000, 300'000, machine.gpus > 0 ? 40'000'000 : 1'200'000}) {
    for (std::size_t operation = 0; operation < bench::kCollectiveNames.size(); ++operation) {
      const std::size_t turn = cells.size();
      const auto collective = static_cast<Collective>(operation);
      const bool may_be_in_place = bench::has_in_place_form(collective);
      cells.push_back(fitted({.collective = collective,
                              .bytes = bytes,
                              .type = kTypes.at(turn % kTypes.size()),
                              .offset = turn % 2,
                              .in_place = may_be_in_place && turn % 4 == 2},
                             machine));
    }
  }
  return cells;
}

Cells every_reduction(const bench::Machine& machine) {
  Cells cells;
  for (int type = 0; type < ncclNumTypes; ++type)
    for (int op = 0; op < ncclNumOps; ++op)
      cells.push_back(fitted(
          {.bytes = 5'000, .type = static_cast<ncclDataType_t>(type), .op = static_cast<ncclRedOp_t>(op)}, machine));
  return cells;
}

/// All that the switch can do. In windows, only aligned calls of whole 16-byte words need no staging.
Cells every_use_of_the_switch(const bench::Machine& machine) {
  Cells cells;
  for (const std::size_t bytes : {5'000, 300'000, 6 << 20}) {
    const auto add = [&](Collective collective, ncclDataType_t type) {
      const std::size_t offset = bytes == 5'000 ? 1 : 0;
      cells.push_back(fitted(
          {.collective = collective, .bytes = bytes, .type = type, .offset = offset, .in_place = cells.size() % 3 == 1},
          machine));
    };
    for (const ncclDataType_t type : {ncclBfloat16, ncclFloat16, ncclFloat32})
      for (const Collective collective : {Collective::AllReduce, Collective::ReduceScatter}) add(collective, type);
    for (const Collective collective : {Collective::AllGather, Collective::Broadcast}) add(collective, ncclInt32);
  }
  return cells;
}

}  // namespace

const std::vector<PathOverride>& local_overrides() {
  static const std::vector<PathOverride> overrides{
      {}, {{"NCCL_P2P_DISABLE", "1"}}, {{"NCCL_P2P_DISABLE", "1"}, {"NCCL_SHM_DISABLE", "1"}}};
  return overrides;
}

std::vector<PathOverride> network_overrides(std::string_view network) {
  const TransportFactory& fallback = fallback_transport();
  if (network.starts_with("nvlink")) return {{{"NCCL_MNNVL_ENABLE", "0"}}};
  if (network == "none" || network == fallback.name) return {};
  return {{{"NCCL_NET_GDR_LEVEL", "LOC"}}, {{"NCCL_NET", std::string(fallback.net_name)}}};
}

bench::Environment TestCase::settings() const {
  if (algorithm == nullptr) return {};
  bench::Environment forcing{{"TUTTI_ALGO", std::string(algorithm->name)}};
  if (algorithm->protocol == ProtocolKind::Packet) forcing["NCCL_PROTO"] = "^LL128";  // Lines would take their place.
  if (algorithm->name == "copy-engine") forcing["NCCL_P2P_DISABLE"] = "1";
  if (algorithm->uses_switch()) forcing.insert({{"TUTTI_SWITCH_REDUCE", "1"}, {"TUTTI_MULTICAST", "1"}});
  return forcing;
}

std::vector<TestCase> test_cases(const bench::Machine& machine) {
  const Cells operations = every_operation(machine);
  std::vector<TestCase> cases{{"every operation", operations},
                              {"every type and reduction", every_reduction(machine)},
                              {"in windows", operations, nullptr, true}};
  for (const Algorithm& algorithm : kAlgorithms) {
    const std::string name(algorithm.name);
    if (algorithm.uses_switch()) {
      cases.push_back({name, every_use_of_the_switch(machine), &algorithm});
      cases.push_back({name + " in windows", every_use_of_the_switch(machine), &algorithm, true});
    } else if (algorithm.is_tunable) {
      cases.push_back({name, operations, &algorithm, algorithm.protocol == ProtocolKind::Direct});
    }
  }
  return cases;
}

std::vector<int> rank_counts(int gpus) {
  std::vector<int> counts{gpus > 1 ? gpus : 4};
  for (const int count : {1, 2, 3, 4, 8, 9})
    if (count != counts.front() && (gpus <= 1 || count < gpus)) counts.push_back(count);
  return counts;
}

}  // namespace tutti::cli
