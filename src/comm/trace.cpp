#include "comm/trace.hpp"

#include "base/log.hpp"
#include "comm/engine.hpp"
#include "comm/trace_file.hpp"
#include "plan/profile.hpp"
#include "protocols/names.hpp"

namespace tutti {
namespace {

constexpr std::string_view kGroupName = "Group";

/// A literal, so it ends with a zero.
std::string_view title_of(const Work& work) { return name_of(work.call.signature.kind); }
std::string_view title_of(const OneSided& call) {
  return call.awaits > 0 ? "WaitSignal" : call.window != nullptr ? "PutSignal" : "Signal";
}

std::uint64_t bytes_of(const Work& work) { return work.call.signature.bytes; }
std::uint64_t bytes_of(const OneSided& call) { return call.bytes; }

std::size_t calls_in(const Submission& submission) {
  return submission.collectives.size() + submission.transfers.size() + submission.one_sided.size();
}

template <class Visit>
void for_each_call(const Submission& submission, const Visit& visit) {
  for (const Work& work : submission.collectives) visit(work);
  for (const Work& work : submission.transfers) visit(work);
  for (const OneSided& call : submission.one_sided) visit(call);
}

std::string in_microseconds(std::chrono::nanoseconds time) {
  const std::int64_t count = std::max<std::int64_t>(time.count(), 0);  // The clock may have been set back.
  return text("{}.{:03}", count / 1000, count % 1000);
}

}  // namespace

Tracer::Tracer(const Control& control, const Settings& settings, const std::string& name) {
  if (settings.trace_file.empty()) return;
  file_ = &TraceFile::open(log::expand_path(settings.trace_file));
  // A viewer's process is a communicator, and its threads are the ranks. It wants no two threads with one number.
  const std::uint64_t process = (control.hash() >> 34) + 1;
  track_ = text(R"("pid":{},"tid":{})", process, process + 1 + control.rank());
  const auto label = [&](const char* what, const std::string& words) {
    return text(R"({{"name":"{}_name","ph":"M",{},"args":{{"name":{}}}}})", what, track_, json_string(words));
  };
  file_->append(label("process", name) + ",\n" + label("thread", control.describe(control.rank())));
}

void Tracer::begin(const Submission& submission) {
  if (calls_in(submission) == 1)
    for_each_call(submission, [&](const auto& call) { nvtx_.push(title_of(call).data(), bytes_of(call)); });
  else
    nvtx_.push(kGroupName.data(), 0);
  began_ = std::chrono::system_clock::now();
}

void Tracer::end(const Engine& engine, const Submission& submission) noexcept {
  const Time ended = std::chrono::system_clock::now();
  nvtx_.pop();
  try {
    if (file_ != nullptr) file_->append(events(engine, submission, ended));
  } catch (const std::exception&) {
    file_ = nullptr;  // Out of memory. The call itself has been launched, so it must not fail now.
  }
}

std::string Tracer::events(const Engine& engine, const Submission& submission, Time ended) {
  const auto calls = static_cast<std::int64_t>(calls_in(submission));
  std::string all;
  if (calls == 1) {
    for_each_call(submission,
                  [&](const auto& call) { all = event(title_of(call), began_, ended, arguments(engine, call)); });
    return all;
  }
  all = event(kGroupName, began_, ended, text(R"("calls":{})", calls));
  std::int64_t done = 0;
  for_each_call(submission, [&](const auto& call) {
    const Time at = began_ + (ended - began_) * done++ / calls;  // Perfetto would nest events that share a moment.
    all += ",\n" + event(title_of(call), at, at, arguments(engine, call));
  });
  return all;
}

std::string Tracer::event(std::string_view name, Time began, Time ended, std::string_view arguments) const {
  return text(R"({{"name":"{}","cat":"tutti","ph":"X",{},"ts":{},"dur":{},"args":{{{}}}}})", name, track_,
              in_microseconds(began.time_since_epoch()), in_microseconds(ended - began), arguments);
}

std::string Tracer::arguments(const Engine& engine, const Work& work) {
  const Signature& call = work.call.signature;
  const Estimate choice = engine.estimate(work);
  std::string members =
      text(R"("bytes":{},"count":{},"type":"{}","algorithm":"{}","model_us":{:.2f})", call.bytes,
           call.bytes / size_of(call.type), name_of(call.type), choice.algorithm, choice.microseconds);
  if (is_transfer(call.kind)) return members + text(R"(,"peer":{})", call.peer);
  if (reduces(call.kind)) members += text(R"(,"op":"{}")", name_of(call.op));
  if (has_root(call.kind)) members += text(R"(,"root":{})", call.peer);
  return members + text(R"(,"blocks":{},"call":{})", choice.blocks, ++collectives_);
}

std::string Tracer::arguments(const Engine& /*engine*/, const OneSided& call) {
  if (call.awaits > 0) return text(R"("peer":{},"signals":{})", call.peer, call.awaits);
  return text(R"("peer":{},"bytes":{})", call.peer, call.bytes);
}

}  // namespace tutti
