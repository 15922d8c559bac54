#pragma once
#include <optional>

#include "protocols/call_log.hpp"

namespace tutti {

struct LoggedCall {
  std::uint32_t sequence;  ///< Only LogEntry::kSequenceBits of it.
  Signature signature;
};

/// Whether every field holds a value that has a name.
bool is_valid(const Signature& call);

/// Follows the ring that kernels write. When they lap it, it skips what was lost, and the sequence numbers show that.
class LogReader {
 public:
  explicit LogReader(const LogEntry* entries) : entries_(entries) {}

  /// Empty until a kernel has written another entry.
  std::optional<LoggedCall> next();

 private:
  const LogEntry* entries_;
  std::uint64_t position_ = 0;
};

}  // namespace tutti
