#include "comm/watchdog/messages.hpp"

#include "transport/control/wire.hpp"

namespace tutti {
namespace {

void write(Writer& writer, std::uint64_t number, const Signature& call) {
  writer.plain(number).plain(call.bytes).plain(call.peer).plain(call.kind).plain(call.type).plain(call.op);
  writer.plain(call.direct);
}

template <class Numbered>
Numbered read_call(Reader& reader) {
  const Numbered call{reader.plain<std::uint64_t>(),
                      {reader.plain<std::uint64_t>(), reader.plain<std::int32_t>(), reader.plain<Kind>(),
                       reader.plain<Type>(), reader.plain<Op>(), reader.flag()}};
  Reader::require(is_valid(call.signature));
  return call;
}

void write(Writer& writer, const Evidence& evidence) {
  writer.plain(evidence.calls_made).plain(evidence.range).plain(evidence.digest);
  writer.plain(static_cast<std::uint32_t>(evidence.runs.size()));
  for (const Run& run : evidence.runs) write(writer, run.first, run.signature);
}

Evidence read_evidence(Reader& reader) {
  Evidence evidence{reader.plain<std::uint64_t>(), reader.plain<CallRange>(), reader.plain<std::uint64_t>()};
  for (auto left = reader.plain<std::uint32_t>(); left > 0; --left) evidence.runs.push_back(read_call<Run>(reader));
  return evidence;
}

}  // namespace

Bytes encode(const WatchdogRequest& request) {
  Writer writer;
  if (const auto* notice = std::get_if<Error>(&request)) return writer.plain(true).error(*notice).take();
  const auto& query = std::get<Query>(request);
  return writer.plain(false).plain(query.collectives).plain(query.receives).plain(query.with_runs).take();
}

WatchdogRequest decode_request(std::string_view bytes) {
  Reader reader(bytes);
  if (reader.flag()) return reader.error();
  return Query{reader.plain<CallRange>(), reader.plain<CallRange>(), reader.flag()};
}

Bytes encode(const Status& status) {
  Writer writer;
  writer.plain(status.standing).plain(status.fault.has_value());
  if (status.fault) writer.error(*status.fault);
  writer.plain(status.lateness).plain(status.last_call.has_value());
  if (status.last_call) write(writer, status.last_call->number, status.last_call->signature);
  write(writer, status.collectives);
  write(writer, status.sends);
  return writer.take();
}

Status decode_status(std::string_view bytes) {
  Reader reader(bytes);
  Status status{reader.up_to(Standing::Left)};
  if (reader.flag()) status.fault = reader.error();
  status.lateness = {reader.flag(), reader.flag(), reader.flag()};
  if (reader.flag()) status.last_call = read_call<NumberedCall>(reader);
  status.collectives = read_evidence(reader);
  status.sends = read_evidence(reader);
  return status;
}

}  // namespace tutti
