#include "watchdog/messages.hpp"

#include "transport/bootstrap/wire.hpp"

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

void write(Writer& writer, const HistorySummary& summary) {
  writer.plain(summary.calls_made).plain(summary.range).plain(summary.digest);
  writer.plain(static_cast<std::uint32_t>(summary.runs.size()));
  for (const Run& run : summary.runs) write(writer, run.first, run.signature);
}

HistorySummary read_summary(Reader& reader) {
  HistorySummary summary{reader.plain<std::uint64_t>(), reader.plain<CallRange>(), reader.plain<std::uint64_t>()};
  for (auto left = reader.plain<std::uint32_t>(); left > 0; --left) summary.runs.push_back(read_call<Run>(reader));
  return summary;
}

WaitStatus read_wait_status(Reader& reader) { return {reader.flag(), reader.flag(), reader.flag()}; }

void write(Writer& writer, const std::optional<Error>& error) {
  writer.plain(error.has_value());
  if (error) writer.error(*error);
}

std::optional<Error> read_optional_error(Reader& reader) {
  return reader.flag() ? std::optional(reader.error()) : std::nullopt;
}

enum class RequestKind : std::uint8_t { Query, Fault, HostCallFailure, Farewell };

}  // namespace

Bytes encode(const WatchdogRequest& request) {
  Writer writer;
  if (const auto* notice = std::get_if<Error>(&request)) return writer.plain(RequestKind::Fault).error(*notice).take();
  if (const auto* notice = std::get_if<HostCallFailure>(&request))
    return writer.plain(RequestKind::HostCallFailure).plain(notice->call).error(notice->error).take();
  if (const auto* farewell = std::get_if<Farewell>(&request))
    return writer.plain(RequestKind::Farewell).plain(*farewell).take();
  const auto& query = std::get<Query>(request);
  writer.plain(RequestKind::Query).plain(query.collectives).plain(query.receives).plain(query.with_runs);
  for (const HostCallId& call : query.host_calls) writer.plain(call);
  return writer.take();
}

WatchdogRequest decode_request(std::string_view bytes) {
  Reader reader(bytes);
  const RequestKind kind = reader.up_to(RequestKind::Farewell);
  if (kind == RequestKind::Farewell) return reader.plain<Farewell>();
  if (kind == RequestKind::Fault) return reader.error();
  if (kind == RequestKind::HostCallFailure) return HostCallFailure{reader.plain<HostCallId>(), reader.error()};
  Query query{reader.plain<CallRange>(), reader.plain<CallRange>(), reader.flag()};
  while (!reader.rest().empty()) query.host_calls.push_back(reader.plain<HostCallId>());
  return query;
}

Bytes encode(const Status& status) {
  Writer writer;
  writer.plain(status.state);
  write(writer, status.fault);
  writer.plain(status.wait_status).plain(status.last_call.has_value());
  if (status.last_call) write(writer, status.last_call->number, status.last_call->signature);
  write(writer, status.collectives);
  write(writer, status.sends);
  for (const HostCallStatus& call_status : status.host_calls) {
    writer.plain(call_status.call).plain(call_status.state).plain(call_status.wait_status);
    write(writer, call_status.failure);
  }
  return writer.take();
}

Status decode_status(std::string_view bytes) {
  Reader reader(bytes);
  Status status{reader.up_to(RankState::Left), read_optional_error(reader), read_wait_status(reader)};
  if (reader.flag()) status.last_call = read_call<NumberedCall>(reader);
  status.collectives = read_summary(reader);
  status.sends = read_summary(reader);
  while (!reader.rest().empty())
    status.host_calls.push_back({reader.plain<HostCallId>(), reader.up_to(HostCallState::Done),
                                 read_wait_status(reader), read_optional_error(reader)});
  return status;
}

}  // namespace tutti
