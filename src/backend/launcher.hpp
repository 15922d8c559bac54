#pragma once
#include <nccl.h>

#include <atomic>
#include <memory>
#include <span>

#include "backend/kernel.hpp"
#include "base/fault.hpp"

namespace tutti {

using Streams = std::span<const cudaStream_t>;

struct Launch {
  Kernel kernel;
  int blocks;
  int warps;  ///< In each block.
  const void* arguments;
  bool may_start_early;  ///< Before the previous kernel has ended. See Grid::pdl_wait.
};

struct Copy {
  std::byte* to;
  const std::byte* from;
  std::size_t bytes;
};

/// A word of host memory that streams write and wait for.
struct StreamWord {
  std::uint64_t* word;
  std::uint32_t value;
};

/// The low half is number 0.
inline std::uint32_t& half_of(std::uint64_t* word, int half) { return reinterpret_cast<std::uint32_t*>(word)[half]; }

/// Ends every wait for a StreamWord, now and later, since streams write only its low half.
inline void set_high_half(std::uint64_t& word) { std::atomic_ref(half_of(&word, 1)).store(1); }

/// Runs one communicator's kernels in the order they were issued, whatever their streams and whether or not they are
/// captured in graphs. One thread at a time may go from begin to end. On the host backend a launch runs at once.
class Launcher {
 public:
  Launcher() = default;
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  virtual ~Launcher() = default;

  /// What follows waits for all of `streams`. A graph that captures it keeps `needed` alive.
  virtual void begin(Streams streams, const std::shared_ptr<void>& needed) = 0;
  /// Between begin() and end(): whether the launches go into a graph.
  virtual bool is_capturing() const { return false; }
  virtual void launch(const Launch& launch) = 0;
  /// Runs a kernel beside those that follow, until rejoin(). Its arguments must last until then.
  virtual void launch_beside(const Launch& launch) = 0;
  virtual void rejoin() = 0;
  /// By the copy engines. Those `beside` get a stream of their own, and what follows waits for all.
  virtual void copy(std::span<const Copy> copies, std::span<const Copy> beside) = 0;
  /// With no kernel, writes the low halves of some words in order, then waits until others have reached their values.
  /// It needs DeviceInfo::has_stream_waits.
  virtual void write_and_wait(std::span<const StreamWord> writes, std::span<const StreamWord> waits) = 0;
  /// Records the user's event at this point.
  virtual void mark(cudaEvent_t event) = 0;
  /// All of the streams wait for what was launched. It must follow begin(), even if a launch has failed.
  virtual void end() = 0;

  /// A stream to give to begin() instead of `streams`. It waits for what they hold now, and not for what they get
  /// later.
  virtual cudaStream_t fork(Streams streams) = 0;
  /// Makes `streams` wait for the stream from fork().
  virtual void join(Streams streams) = 0;

  /// Whether every launch so far has ended, and every replay of a graph that may hold events. Safe from any thread.
  virtual bool idle() = 0;

  /// Turns on has_backlog(), which needs a zeroed word of Place::Host memory. Only the first call counts.
  virtual void count_backlog_in(std::uint64_t* word) = 0;
  /// Whether a kernel may run at any moment, because one is queued or a graph holds one. It does not call CUDA, which
  /// can block, so it is safe on a thread that kernels wait for.
  virtual bool has_backlog() const = 0;
};

/// Waits until `launcher` is idle, or `fault` is raised.
void wait_until_idle(Launcher& launcher, const Fault* fault = nullptr);

}  // namespace tutti
