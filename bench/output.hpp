// A report as text. The table has nccl-tests' columns, and every line but a row's starts with "#".
#pragma once
#include <string>

#include "bench/plan.hpp"

namespace tutti::bench {

/// In GB/s.
inline double algorithm_bandwidth(const Row& row, const Timing& timing) {
  return row.bytes == 0 ? 0 : static_cast<double>(row.bytes) / timing.microseconds / 1e3;
}

std::string table_head(const Report& report);
std::string table_row(const Row& row);

/// Each library's mean ratio to the first, its first refusal, its failure, and any setting that is unfair to it.
std::string table_foot(const Report& report);

std::string to_json(const Report& report);

}  // namespace tutti::bench
