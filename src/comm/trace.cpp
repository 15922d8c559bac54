#include "comm/trace.hpp"

#include <cmath>

#include "base/json.hpp"
#include "base/log.hpp"
#include "comm/planned_submission.hpp"
#include "comm/trace_file.hpp"
#include "protocols/names.hpp"

namespace tutti {
namespace {

constexpr std::string_view kGroupName = "Group";

/// A literal, so it ends with a zero.
std::string_view title_of(const PlannedCall& planned) { return name_of(planned.work.call.signature.kind); }
std::string_view title_of(const OneSided& call) {
  return call.awaits > 0 ? "WaitSignal" : call.window != nullptr ? "PutSignal" : "Signal";
}

std::uint64_t bytes_of(const PlannedCall& planned) { return planned.work.call.signature.bytes; }
std::uint64_t bytes_of(const OneSided& call) { return call.bytes; }

std::size_t calls_in(const PlannedSubmission& submission) {
  return submission.collectives().size() + submission.transfers().size() + submission.calls().one_sided.size();
}

template <class Visit>
void for_each_call(const PlannedSubmission& submission, const Visit& visit) {
  for (const PlannedCall& call : submission.collectives()) visit(call);
  for (const PlannedCall& call : submission.transfers()) visit(call);
  for (const OneSided& call : submission.calls().one_sided) visit(call);
}

/// `collectives` counts those that have been traced.
JsonOutput arguments(const PlannedCall& planned, std::uint64_t& collectives) {
  const Signature& call = planned.work.call.signature;
  const Plan& plan = planned.plan;
  JsonOutput json{{"bytes", call.bytes},
                  {"count", call.bytes / size_of(call.type)},
                  {"type", name_of(call.type)},
                  {"algorithm", plan.algorithm->name},
                  {"model_us", std::round(plan.microseconds * 100.0) / 100}};
  if (is_transfer(call.kind)) {
    json["peer"] = call.peer;
    return json;
  }
  if (reduces(call.kind)) json["op"] = name_of(call.op);
  if (has_root(call.kind)) json["root"] = call.peer;
  json["blocks"] = plan.blocks.count;
  json["call"] = ++collectives;
  return json;
}

JsonOutput arguments(const OneSided& call, std::uint64_t& /*collectives*/) {
  if (call.awaits > 0) return {{"peer", call.peer}, {"signals", call.awaits}};
  return {{"peer", call.peer}, {"bytes", call.bytes}};
}

/// Dumps `event` with its "ts". That has 19 digits, and the JSON library's doubles would round it to 0.25 microseconds.
std::string dump_at(std::chrono::nanoseconds since_1970, const JsonOutput& event) {
  return text(R"({{"ts":{}.{:03},{})", since_1970.count() / 1000, since_1970.count() % 1000, dump(event).substr(1));
}

}  // namespace

Tracer::Tracer(const Control& control, const Settings& settings, const std::string& name) {
  if (settings.trace_file.empty()) return;
  file_ = &TraceFile::open(log::expand_path(settings.trace_file));
  // A viewer's process is a communicator, and its threads are the ranks. It wants no two threads with one number.
  pid_ = (control.hash() >> 34) + 1;
  tid_ = pid_ + 1 + control.rank();
  const auto label = [&](const char* what, const std::string& words) {
    return dump({{"name", what}, {"ph", "M"}, {"pid", pid_}, {"tid", tid_}, {"args", {{"name", words}}}});
  };
  file_->append(label("process_name", name) + ",\n" + label("thread_name", control.describe(control.rank())));
}

void Tracer::begin(const PlannedSubmission& submission) {
  if (calls_in(submission) == 1)
    for_each_call(submission, [&](const auto& call) { nvtx_.push(title_of(call).data(), bytes_of(call)); });
  else
    nvtx_.push(kGroupName.data(), 0);
  began_ = std::chrono::system_clock::now();
}

void Tracer::end(const PlannedSubmission& submission) noexcept {
  const Time ended = std::chrono::system_clock::now();
  nvtx_.pop();
  try {
    if (file_ != nullptr) file_->append(events(submission, ended));
  } catch (const std::exception&) {
    file_ = nullptr;  // Out of memory. The call itself has been launched, so it must not fail now.
  }
}

std::string Tracer::events(const PlannedSubmission& submission, Time ended) {
  const auto event = [&](std::string_view name, Time from, Time to, JsonOutput details) {
    const std::chrono::duration<double, std::micro> duration = std::max(from, to) - from;  // The clock may be set back.
    return dump_at(from.time_since_epoch(), {{"dur", duration.count()},
                                             {"name", name},
                                             {"cat", "tutti"},
                                             {"ph", "X"},
                                             {"pid", pid_},
                                             {"tid", tid_},
                                             {"args", std::move(details)}});
  };
  const auto calls = static_cast<std::int64_t>(calls_in(submission));
  std::string all;
  if (calls == 1) {
    for_each_call(submission,
                  [&](const auto& call) { all = event(title_of(call), began_, ended, arguments(call, collectives_)); });
    return all;
  }
  all = event(kGroupName, began_, ended, {{"calls", calls}});
  std::int64_t done = 0;
  for_each_call(submission, [&](const auto& call) {
    const Time at = began_ + (ended - began_) * done++ / calls;  // Perfetto would nest events that share a moment.
    all += ",\n" + event(title_of(call), at, at, arguments(call, collectives_));
  });
  return all;
}

}  // namespace tutti
