#include "watchdog/log_reader.hpp"

#include "base/bytes.hpp"
#include "base/error.hpp"

namespace tutti {

bool is_valid(const Signature& call) {
  return call.kind <= Kind::Recv && call.type <= Type::E5m2 && call.op <= Op::PreMulSum;
}

std::optional<LoggedCall> LogReader::next() {
  const LogEntry& entry = entries_[position_ % CallLog::kEntries];
  const std::uint64_t size = load_relaxed(&entry.size);
  const std::uint64_t call = load_relaxed(&entry.call);
  const std::uint64_t lap = bits(call, 56, 8);
  const std::uint64_t laps_lost = bits(lap - CallLog::lap(position_), 0, 8);
  const bool half_written = bits(size, 56, 8) != lap;
  const bool from_previous_lap = laps_lost == 0xff;
  if (half_written || from_previous_lap) return std::nullopt;
  position_ += laps_lost * CallLog::kEntries + 1;

  const Signature signature{.bytes = bits(size, 0, 56),
                            .peer = static_cast<std::int32_t>(bits(call, 12, 20)),
                            .kind = static_cast<Kind>(bits(call, 8, 4)),
                            .type = static_cast<Type>(bits(call, 4, 4)),
                            .op = static_cast<Op>(bits(call, 0, 3)),
                            .direct = bits(call, 3, 1) != 0};
  if (!is_valid(signature)) fail(ncclInternalError, "something has overwritten the log of calls");
  return LoggedCall{static_cast<std::uint32_t>(bits(call, 32, LogEntry::kSequenceBits)), signature};
}

}  // namespace tutti
