// Shows a rank's calls to those who watch: in TUTTI_TRACE's file, and as NVTX ranges. docs/tracing.md has the fields.
#pragma once
#include <chrono>
#include <cstdint>
#include <string>

#include "comm/nvtx.hpp"

namespace tutti {

class Control;
class Engine;
class TraceFile;
struct OneSided;
struct Settings;
struct Submission;
struct Work;

/// One thread at a time may use it.
class Tracer {
 public:
  Tracer(const Control& control, const Settings& settings, const std::string& name);

  /// Lasts for as long as a submission is being launched.
  class Span {
   public:
    Span(Tracer& tracer, const Engine& engine, const Submission& submission)
        : tracer_(tracer), engine_(engine), submission_(submission) {
      if (tracer_.watched()) tracer_.begin(submission_);
    }
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;
    ~Span() {
      if (tracer_.watched()) tracer_.end(engine_, submission_);
    }

   private:
    Tracer& tracer_;
    const Engine& engine_;
    const Submission& submission_;
  };

 private:
  using Time = std::chrono::system_clock::time_point;

  bool watched() const { return file_ != nullptr || nvtx_.attached(); }
  void begin(const Submission& submission);
  void end(const Engine& engine, const Submission& submission) noexcept;
  std::string events(const Engine& engine, const Submission& submission, Time ended);

  Nvtx nvtx_;
  TraceFile* file_ = nullptr;
  std::uint64_t pid_ = 0;  // With tid_, it puts an event on this rank's row.
  std::uint64_t tid_ = 0;
  Time began_;
  std::uint64_t collectives_ = 0;
};

}  // namespace tutti
