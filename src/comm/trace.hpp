// Shows a rank's calls to those who watch: in TUTTI_TRACE's file, and as NVTX ranges. docs/tracing.md has the fields.
#pragma once
#include <chrono>
#include <cstdint>
#include <string>

#include "comm/nvtx.hpp"

namespace tutti {

class Control;
class PlannedSubmission;
class TraceFile;
struct Settings;

/// One thread at a time may use it.
class Tracer {
 public:
  Tracer(const Control& control, const Settings& settings, const std::string& name);

  /// Lasts for as long as a submission is being launched.
  class Span {
   public:
    Span(Tracer& tracer, const PlannedSubmission& submission) : tracer_(tracer), submission_(submission) {
      if (tracer_.watched()) tracer_.begin(submission_);
    }
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;
    ~Span() {
      if (tracer_.watched()) tracer_.end(submission_);
    }

   private:
    Tracer& tracer_;
    const PlannedSubmission& submission_;
  };

 private:
  using Time = std::chrono::system_clock::time_point;

  bool watched() const { return file_ != nullptr || nvtx_.attached(); }
  void begin(const PlannedSubmission& submission);
  void end(const PlannedSubmission& submission) noexcept;
  std::string events(const PlannedSubmission& submission, Time ended);

  Nvtx nvtx_;
  TraceFile* file_ = nullptr;
  std::uint64_t pid_ = 0;  // With tid_, it puts an event on this rank's row.
  std::uint64_t tid_ = 0;
  Time began_;
  std::uint64_t collectives_ = 0;
};

}  // namespace tutti
