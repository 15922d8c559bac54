#pragma once
#include <vector>

#include "protocols/call_log.hpp"

namespace tutti::test {

/// The log as a kernel writes it.
class FakeLog {
 public:
  explicit FakeLog(int ranks) : counters_(CallLog::counter_count(ranks)) {}

  const LogEntry* entries() const { return entries_.data(); }
  void record(const Signature& call) { CallLog{entries_.data(), counters_.data()}.record(call); }

 private:
  std::vector<LogEntry> entries_{CallLog::kEntries};
  std::vector<std::uint64_t> counters_;
};

}  // namespace tutti::test
