#include <cmath>

#include "base/text.hpp"
#include "bench/limits.hpp"
#include "bench/output.hpp"

namespace tutti::bench {
namespace {

constexpr double kMebibyte = 1 << 20;

std::string describe(const Machine& machine) {
  std::string line = text("# backend {}: {} ranks in {} process{}", machine.backend, machine.ranks, machine.processes,
                          machine.processes == 1 ? "" : "es");
  if (machine.gpus > 0) line += text(" on {} x {}", machine.gpus, machine.model);
  if (machine.ranks_per_gpu > 1) line += text(", {} ranks on one GPU", machine.ranks_per_gpu);
  if (machine.copy_speed)
    line += text("; a 256 MiB device copy takes {:.1f} us", 256 * kMebibyte / *machine.copy_speed);
  return line + '\n';
}

std::string describe(const LibraryReport& entry) {
  if (!entry.failure.empty()) return "failed when " + entry.failure;
  std::string line = text("init and first call {:.1f} ms", entry.footprint->start_milliseconds);
  if (const auto bytes = entry.footprint->gpu_bytes_per_rank)
    line += text(", {:.1f} MiB of GPU memory a rank", *bytes / kMebibyte);
  if (entry.footprint->version != 0) line += text(", version {}", entry.footprint->version);
  return line;
}

std::string describe(const Limits& limits) {
  std::string line = limits.max_ctas ? text("at most {} block{}", *limits.max_ctas, limits.max_ctas == 1 ? "" : "s")
                                     : "its own number of blocks";
  for (const auto& [name, value] : limits.variables) line += text(", {}={}", name, quote(value));
  return line;
}

/// How many times longer library `index` took than the first.
std::optional<double> ratio(const Row& row, std::size_t index) {
  const auto& first = row.outcomes.front().timing;
  const auto& other = row.outcomes[index].timing;
  if (!first || !other || first->microseconds <= 0 || other->microseconds <= 0) return {};
  return other->microseconds / first->microseconds;
}

std::string columns(const Row& row, const std::optional<Timing>& timing) {
  if (!timing) return text(" | {0:>9} {0:>7} {0:>7} {0:>6}", "-");
  const double speed = algorithm_bandwidth(row, *timing);
  return text(" | {:9.2f} {:7.2f} {:7.2f} {:>6}", timing->microseconds, speed, speed * row.bus_factor,
              timing->wrong ? std::to_string(*timing->wrong) : "N/A");
}

std::string mode_of(const Cell& cell) {
  return text("{}{}{}{}", cell.graph_launches > 0 ? "graph" : "eager", cell.between_kernels ? ",bk" : "",
              cell.in_place ? ",in" : "", cell.offset > 0 ? text("+{}", cell.offset) : "");
}

std::string summary(const Report& report, std::size_t index) {
  double logarithms = 0;
  int compared = 0;
  std::string refusal;
  for (const Row& row : report.rows) {
    if (const auto times = ratio(row, index)) {
      logarithms += std::log(*times);
      ++compared;
    }
    if (refusal.empty()) refusal = row.outcomes[index].reason;
  }
  const std::string& failure = report.libraries[index].failure;
  std::string lines;
  if (index > 0 && compared > 0)
    lines += text("# [{}] takes {:.2f} times as long as [1] (geometric mean of {} rows)\n", index + 1,
                  std::exp(logarithms / compared), compared);
  if (!failure.empty())
    lines += text("# [{}] failed: {}\n", index + 1, failure);
  else if (!refusal.empty())
    lines += text("# [{}] first refused with: {}\n", index + 1, refusal);
  if (const std::string& advice = report.libraries[index].advice; !advice.empty())
    lines += text("# [{}] {}\n", index + 1, advice);
  if (index > 0)
    for (const std::string& name : binding_only_nccl(report.libraries[index].limits))
      lines += text("# [{}] ran with {}, which can slow NCCL more than Tutti. Unset it for a fair comparison\n",
                    index + 1, name);
  return lines;
}

}  // namespace

std::string table_head(const Report& report) {
  std::string head = describe(report.machine);
  std::string names = text("# {:<12} {:>11} {:>8} {:>5} {:>8}", "operation", "size (B)", "type", "redop", "mode");
  if (report.machine.copy_speed) names += text(" {:>8}", "floor");
  for (std::size_t index = 0; index < report.libraries.size(); ++index) {
    const LibraryReport& entry = report.libraries[index];
    head += text("# [{}] {}: {}\n", index + 1, quote(entry.library.label), describe(entry));
    head += text("# [{}] limits: {}\n", index + 1, describe(entry.limits));
    names += text(" | {:>9} {:>7} {:>7} {:>6}", text("[{}] time", index + 1), "algbw", "busbw", "#wrong");
    if (index > 0) names += text(" {:>6}", "ratio");
  }
  return head + "# Times are in us a call, and bandwidths in GB/s.\n" + names + '\n';
}

std::string table_row(const Row& row) {
  const Cell& cell = row.cell;
  std::string line = text("{:<14} {:>11} {:>8} {:>5} {:>8}", name_of(cell.collective), row.bytes,
                          kTypeNames.at(cell.type), op_name_of(cell), mode_of(cell));
  if (row.floor_microseconds) line += text(" {:8.1f}", *row.floor_microseconds);
  for (std::size_t index = 0; index < row.outcomes.size(); ++index) {
    line += columns(row, row.outcomes[index].timing);
    const auto times = ratio(row, index);
    if (index > 0) line += text(" {:>6}", times ? text("{:.2f}", *times) : "-");
  }
  return line + '\n';
}

std::string table_foot(const Report& report) {
  std::string foot;
  for (std::size_t index = 0; index < report.libraries.size(); ++index) foot += summary(report, index);
  return foot;
}

}  // namespace tutti::bench
